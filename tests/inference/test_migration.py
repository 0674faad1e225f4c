"""Output directories of format version 1.

`released/out` was written by commit 463df9f from the rendered images in `released/in`. A `nest`
was then added to `labelme/wires.json`.
"""

import json
import shutil
from pathlib import Path

import cv2
import pytest

import plinspect_mm
from plinspect_mm.inference import FindingsIndex, update_reports
from plinspect_mm.visualization import encode_labelme


@pytest.fixture
def directories(tmp_path):
    shutil.copytree(Path(__file__).with_name('released'), tmp_path, dirs_exist_ok=True)
    return tmp_path / 'in', tmp_path / 'out'


def list_alternatives(out):
    return sorted(path.relative_to(out).as_posix() for path in out.glob('*-new*/**/*.*')) + sorted(
        path.name for path in out.glob('*-new*.*')
    )


@pytest.mark.parametrize('change', ['none', 'directory', 'file', 'copy', 'no overlays'])
def test_rerun_doubles_nothing_and_keeps_corrections(
    directories, models, read_records, convert_labels, change
):
    inputs, out = directories
    expected_masks = sorted(record.get('mask', '') for record in read_records(out))
    stem = 'renamed' if change == 'file' else 'wires'
    (inputs / 'wires.jpg').rename(inputs / f'{stem}.jpg')
    if change == 'directory':
        inputs = inputs.rename(inputs.with_name('moved'))
    elif change == 'copy':
        inputs = shutil.copytree(inputs, inputs.with_name('copy'))
        (inputs.with_name('in') / 'empty.jpg').unlink()
    elif change == 'no overlays':
        shutil.rmtree(out / 'overlays')

    plinspect_mm.run(inputs, out, checkpoint=models)
    records = read_records(out)
    masks = sorted(record.get('mask', '').replace('-new', '') for record in records)
    assert masks == expected_masks
    assert all('content_hash' in record or 'error' in record for record in records)
    assert 'nest' in convert_labels(out / 'labelme')[stem]
    if change != 'no overlays':  # without one, its mask cannot be verified as unedited
        assert list_alternatives(out) == ['labelme-new/wires.json']


def test_findings_are_kept_until_they_are_recomputed(directories, models, read_records):
    inputs, out = directories
    expected = {record['image']: record for record in read_records(out)}
    plinspect_mm.run(inputs / 'flight', out, checkpoint=models, only='lines')
    records = {record['image']: record for record in read_records(out)}
    fittings = expected.pop('flight/insulator.jpg')['fittings']
    assert records.pop('insulator.jpg')['fittings'] == fittings != []
    assert records.keys() == expected.keys()
    for name, record in records.items():
        assert record == expected[name] | {'version': 2, 'id': record['id']}


def test_other_image_at_the_same_path_is_not_adopted(directories, models, read_records):
    inputs, out = directories
    cv2.imwrite(inputs / 'wires.jpg', cv2.flip(cv2.imread(inputs / 'wires.jpg'), 1))
    (record,) = plinspect_mm.run(inputs / 'wires.jpg', out, checkpoint=models).records
    assert record['labelme'] == 'labelme/wires-2.json'
    (replaced,) = (record for record in read_records(out) if record.get('source_replaced'))
    corrected = json.loads((out / replaced['labelme']).read_bytes())
    assert corrected['shapes'][-1]['label'] == 'nest'
    assert not (out / 'labelme' / corrected['imagePath']).exists()


@pytest.mark.parametrize(
    'name',
    [
        'masks/wires.png',
        'overlays/wires.jpg',
        'thumbnails/wires.jpg',
        'findings.csv',
        'report.html',
    ],
)
def test_files_edited_before_the_migration_are_kept(directories, models, read_records, name):
    inputs, out = directories
    if '/' in name:
        image = cv2.imread(out / name, cv2.IMREAD_UNCHANGED)
        image[100:110, 100:120] = 255
        cv2.imwrite(out / name, image)
    else:
        (out / name).write_bytes((out / name).read_bytes().replace(b'cable', b'rope', 1))
    edited = (out / name).read_bytes()
    plinspect_mm.run(inputs / 'wires.jpg', out, checkpoint=models)
    assert ((out / name).read_bytes(), len(read_records(out))) == (edited, 4)


def test_records_that_version_1_doubled_are_merged(directories, models, read_records):
    inputs, out = directories
    (original,) = (record for record in read_records(out) if record['image'] == 'wires.jpg')
    inputs = inputs.rename(inputs.with_name('moved'))
    double = original | {'source': '../moved/wires.jpg'}
    for key in ('mask', 'overlay', 'thumbnail', 'labelme'):
        double[key] = original[key].replace('wires', 'wires-2')
        shutil.copy(out / original[key], out / double[key])
    (out / double['labelme']).write_bytes(encode_labelme(double))
    with (out / 'results.jsonl').open('a') as file:
        print(json.dumps(double), file=file)

    plinspect_mm.run(inputs / 'wires.jpg', out, checkpoint=models)
    assert (len(read_records(out)), list(out.glob('*/wires-2.*'))) == (4, [])
    corrected = json.loads((out / 'labelme/wires.json').read_bytes())
    assert corrected['shapes'][-1]['label'] == 'nest'
    assert corrected['imagePath'] == '../../moved/wires.jpg'


def test_write_of_a_killed_version_1_run_is_completed(directories, models, read_records):
    inputs, out = directories
    *lines, last_line = (out / 'results.jsonl').read_bytes().splitlines(keepends=True)
    (out / 'results.jsonl').write_bytes(b''.join(lines))
    (out / '.plinspect-record').write_bytes(last_line)
    (out / 'thumbnails/wires.jpg').rename(out / '.plinspect-thumbnail')
    plinspect_mm.run(inputs / 'flight', out, checkpoint=models)
    (record,) = (record for record in read_records(out) if record['image'] == 'wires.jpg')
    assert (out / record['thumbnail']).exists()


def test_review_before_the_migration_has_defects_and_survives_it(directories, models, read_rows):
    inputs, out = directories
    for name in ('results.jsonl', 'labelme/flight/insulator.json', 'findings.csv', 'report.html'):
        content = (out / name).read_bytes().replace(b'"insulator"', b'"broken"')
        (out / name).write_bytes(content)
    index = FindingsIndex(out)
    (image,) = (image for image in index.images.values() if image.condition == 'defects')
    index.decide_finding(image.id, image.defects[0].id, state='accepted')
    assert all(default == name for default, name in update_reports(index).items())
    expected = {('broken', 'True', 'accepted'), ('nest', 'False', 'accepted')}
    assert expected <= set(read_rows(out, 'class', 'defect', 'review_state'))
    plinspect_mm.run(inputs, out, checkpoint=models)
    assert expected <= set(read_rows(out, 'class', 'defect', 'review_state'))
    assert image.id not in FindingsIndex(out).images
