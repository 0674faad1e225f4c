"""Output names, and the protection of edited outputs."""

import json

import cv2
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD

import plinspect_mm
from plinspect_mm.cli import main


@pytest.mark.parametrize(
    ('name', 'new_name'),
    [
        ('findings.csv', 'findings-new.csv'),
        ('report.html', 'report-new.html'),
        ('camera-positions.geojson', 'camera-positions-new.geojson'),
        ('masks/a.png', 'masks-new/a.png'),
        ('overlays/a.jpg', 'overlays-new/a.jpg'),
        ('thumbnails/a.jpg', 'thumbnails-new/a.jpg'),
        ('labelme/a.json', 'labelme-new/a.json'),
    ],
)
def test_edited_output_is_kept_and_new_results_go_beside_it(
    inputs, tmp_path, models, capsys, name, new_name
):
    def run_models(directory, min_score):
        plinspect_mm.run(inputs, directory, checkpoint=models, min_score=min_score)

    image = Image.open(inputs / 'a.png').point(lambda value: 0.8 * value)  # its line scores 0.8
    position = {GPS.GPSLatitude: (1, 0, 0), GPS.GPSLongitude: (2, 0, 0)}
    (exif := Image.Exif())[IFD.GPSInfo] = position | {
        GPS.GPSLatitudeRef: 'N',
        GPS.GPSLongitudeRef: 'E',
    }
    image.save(inputs / 'a.png', exif=exif)
    run_models(out := tmp_path / 'out', 0.9)
    (out / name).write_bytes(edited := (out / name).read_bytes() + b'\n')
    run_models(out, 0.9)
    assert not (out / new_name).exists()

    run_models(out, 0.1)
    assert (out / name).read_bytes() == edited
    assert f'The current results are in {new_name}' in capsys.readouterr().err
    run_models(tmp_path / 'expected', 0.1)
    assert (out / new_name).read_bytes() == (tmp_path / 'expected' / name).read_bytes()
    if name != 'report.html':
        assert new_name in (out / ('results.jsonl' if '/' in name else 'report.html')).read_text()


def test_edited_alternative_is_kept_and_deleting_edits_restores_the_name(
    inputs, tmp_path, write_wire, capsys
):
    def fit_new_mask(row):
        plinspect_mm.fit(write_wire(inputs / f'{row}.png', row), out)
        return {path.name: len(path.read_bytes().splitlines()) for path in out.glob('*.csv')}

    out = tmp_path / 'out'
    fit_new_mask(50)
    (out / 'findings.csv').write_text('edited')
    assert fit_new_mask(50) == {'findings.csv': 1}
    assert 'findings.csv: left as it is: it was edited' in capsys.readouterr().err
    assert fit_new_mask(60) == {'findings.csv': 1, 'findings-new.csv': 3}
    assert fit_new_mask(70) == {'findings.csv': 1, 'findings-new.csv': 4}
    (out / 'findings-new.csv').write_text('edited')
    assert fit_new_mask(80) == {'findings.csv': 1, 'findings-new.csv': 1, 'findings-new-2.csv': 5}
    (out / 'findings.csv').unlink()
    assert fit_new_mask(80) == {'findings.csv': 5, 'findings-new.csv': 1}


def test_corrected_predictions_survive_a_rerun_and_convert(
    inputs, tmp_path, models, add_nest, convert_labels, inspections
):
    plinspect_mm.run(inputs, out := tmp_path / 'out', checkpoint=models[0], only='lines')
    corrected = add_nest(out / 'labelme/a.json').read_bytes()
    plinspect_mm.run(inputs, out, checkpoint=models)
    assert ('a.png', 'fittings') in inspections
    assert (out / 'labelme/a.json').read_bytes() == corrected
    assert convert_labels(out / 'labelme') == {'a': {'cable', 'nest'}}
    new_shapes = json.loads((out / 'labelme-new/a.json').read_bytes())['shapes']
    assert [shape['label'] for shape in new_shapes] == ['cable', 'bolt']


def test_edited_results_file_is_copied_before_it_is_rewritten(inputs, tmp_path):
    plinspect_mm.fit(inputs, out := tmp_path / 'out')
    edited = (out / 'results.jsonl').read_bytes().replace(b'"width": 4.0', b'"width": 7.0')
    (out / 'results.jsonl').write_bytes(edited)
    plinspect_mm.fit(inputs, out)
    assert (out / 'results.jsonl').read_bytes() == edited
    for preset in ('paper', 'default'):
        plinspect_mm.fit(inputs, out, preset=preset)
    (copy_path,) = out.glob('results-edited*')
    assert copy_path.read_bytes().startswith(edited)
    assert b'"width": 7.0' not in (out / 'results.jsonl').read_bytes()


def test_copy_without_hidden_files_still_updates_its_reports(inputs, tmp_path):
    plinspect_mm.fit(inputs / 'a.png', out := tmp_path / 'out')
    for path in out.glob('.*'):
        path.unlink()
    plinspect_mm.fit(inputs, out)
    assert not list(out.glob('*-new*'))
    assert 'b.png' in (out / 'findings.csv').read_text()


def test_two_inputs_never_share_an_output_file(tmp_path, write_wire):
    names = ['one/a.bmp', 'one/a.png', 'one/a-2.png', 'one/sub/a.png', 'two/a.png', 'two/A.tif']
    expected_rows = {f'../{name}': 10 * index for index, name in enumerate(names)}
    for name in names:
        write_wire(tmp_path / name, expected_rows[f'../{name}'])
    paths = [tmp_path / 'one', tmp_path / 'two', tmp_path / 'one/a.png']
    records = plinspect_mm.fit(paths, out := tmp_path / 'out').records
    rows = {r['source']: cv2.imread(out / r['mask']).any(axis=(1, 2)).argmax() for r in records}
    assert rows == expected_rows
    assert len({record['mask'].lower() for record in records}) == len(records) == 6
    masks = {record['image']: record['mask'] for record in records}
    assert (masks['sub/a.png'], masks['a-2.png']) == ('masks/sub/a.png', 'masks/a-2.png')


def test_foreign_files_in_the_output_directory_are_not_overwritten(tmp_path, write_wire):
    content = write_wire(mask_path := tmp_path / 'masks/a.png', 50).read_bytes()
    (tmp_path / 'findings.csv').write_text('foreign')
    (record,) = plinspect_mm.fit(tmp_path / 'masks', tmp_path).records
    assert (mask_path.read_bytes(), record['mask']) == (content, 'masks/a-2.png')
    assert (tmp_path / 'findings.csv').read_text() == 'foreign'


@pytest.mark.parametrize(
    'line',
    [
        '{"loss": 0.3}',
        '{"version": 3, "id": "a", "source": "a.png"}',
        '{"version": 2, "id": "a", "source": "a.png", "mask": "../a.png"}',
    ],
)
def test_unknown_results_file_is_a_usage_error(inputs, tmp_path, line):
    (tmp_path / 'results.jsonl').write_text(line)
    assert main(['fit', str(inputs), '--out', str(tmp_path)]) == 2
    assert (tmp_path / 'results.jsonl').read_text() == line
