"""`plinspect run` with the shipped models. tests/inference covers the output directory."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import plinspect_mm
from plinspect_mm.cli import main
from plinspect_mm.paths import FITTINGS_CONFIG, WIRE_CHECKPOINT, WIRE_CONFIG


def read_records(out):
    return [json.loads(line) for line in (out / 'results.jsonl').read_text().splitlines()]


def read_mask(out, record):
    return np.asarray(Image.open(out / record['mask']))


def test_run_finds_the_rendered_wires(scene, tmp_path, capsys):
    cv2.imwrite(path := tmp_path / 'scene.png', scene[0])
    tmp_path /= 'out'
    assert main(['run', str(path), '--out', str(tmp_path), '--only', 'lines']) == 0
    assert capsys.readouterr().out.startswith('1 image (0 failed), ')
    (record,) = read_records(tmp_path)
    assert (record['version'], record['width'], record['height']) == (2, 1920, 1080)
    assert set(record['lines'][0]) == {'points', 'width', 'score'}
    mask, gt_mask = read_mask(tmp_path, record), scene[1]
    assert np.unique(mask).tolist() == [0, 255]
    assert 2 * (mask > 0)[gt_mask].sum() / ((mask > 0).sum() + gt_mask.sum()) > 0.75
    changes = cv2.absdiff(cv2.imread(tmp_path / record['overlay']), scene[0]).max(-1)
    assert np.median(changes[mask > 0]) > 40 > 4 * np.median(changes[mask == 0])


def test_both_shipped_models_run_unless_only_selects_one(insulator_photo, tmp_path):
    cv2.imwrite(path := tmp_path / 'a.png', insulator_photo)

    def run_models(only):
        (record,) = plinspect_mm.run(path, tmp_path / str(only), only=only).records
        return record['lines'], record['fittings']

    lines, fittings = run_models(None)
    assert lines and fittings[0]['label'] == 'insulator'
    assert fittings[0]['box'] == pytest.approx([580, 140, 700, 580], abs=25)
    assert (run_models('lines'), run_models('fittings')) == ((lines, []), ([], fittings))


def test_image_formats_give_the_same_mask(scene, tmp_path):
    (directory := tmp_path / '航线 1').mkdir()
    image = Image.fromarray(scene[0][300:660, 600:1080, ::-1])
    exif = Image.Exif()
    exif[0x0112] = 6
    rotated = image.rotate(90, expand=True)
    image.save(directory / 'reference.png')
    image.convert('RGBA').save(directory / 'alpha.png')
    image.convert('CMYK').save(directory / 'cmyk.jpg', quality=98)
    image.save(directory / 'two.JPG', 'MPO', save_all=True, append_images=[rotated], quality=98)
    cv2.imwrite(directory / '16-bit.tif', np.asarray(image)[..., ::-1] * np.uint16(257))
    for suffix in ('jpg', 'png', 'tif', 'webp'):
        options = {} if suffix == 'tif' else {'quality': 98}
        rotated.save(directory / f'rotated.{suffix}', exif=exif, **options)

    records = plinspect_mm.run(directory, tmp_path / 'out', only='lines').records
    masks = {record['image']: read_mask(tmp_path / 'out', record) > 0 for record in records}
    expected = masks.pop('reference.png')
    assert len(masks) == 8
    for name, mask in masks.items():
        assert (mask & expected).sum() / (mask | expected).sum() > 0.8, name


@pytest.mark.parametrize('size_wh', [(32, 32), (1, 1), (5000, 33), (701, 1203)])
def test_any_image_size_is_accepted(tmp_path, size_wh):
    Image.new('RGB', size_wh, 'darkgreen').save(tmp_path / 'a.png')
    (record,) = plinspect_mm.run(tmp_path / 'a.png', tmp_path / 'out').records
    assert read_mask(tmp_path / 'out', record).shape[::-1] == size_wh
    assert record['lines'] == []


def test_bad_images_are_reported_and_the_others_are_processed(scene, tmp_path, capsys):
    jpeg = cv2.imencode('.jpg', scene[0][:200, :200])[1].tobytes()
    bad_files = {'truncated.jpg': jpeg[:-2000], 'empty.png': b'', 'text.jpg': b'hello'}
    other_files = {'good.jpg': jpeg, '._good.jpg': b'x', 'Thumbs.db': b'x'}
    for name, content in (bad_files | other_files).items():
        (tmp_path / name).write_bytes(content)
    Image.new('1', (14000, 14000)).save(tmp_path / 'large.png')

    assert main(['run', str(tmp_path), '--out', str(tmp_path / 'out')]) == 1
    errors = {record['image']: record.get('error') for record in read_records(tmp_path / 'out')}
    assert errors.pop('good.jpg') is None
    assert set(errors) == {*bad_files, 'large.png'}
    assert '170 megapixels' in errors['large.png']
    notices = capsys.readouterr().err
    assert all(f'{name}: {error}' in notices for name, error in errors.items())


# The hook raises before a socket is created. ONNX Runtime's native code bypasses it, so the hook
# also stops that import unless telemetry is disabled.
AUDITED_RUN = """
import json, os, sys

events = []
def audit(event, args):
    if event == 'import' and args[0] == 'onnxruntime':
        assert os.environ.get('ORT_DISABLE_TELEMETRY') == '1'
        events.append('import onnxruntime')
    elif event.startswith('socket.') and event != 'socket.gethostname':
        events.append(event)
        raise RuntimeError(event)
sys.addaudithook(audit)
os.environ.pop('ORT_DISABLE_TELEMETRY', None)  # inherited from this process

from plinspect_mm.cli import main

status = main(['run', 'a.jpg', '--out', 'out', '--device', 'cpu'])
print(json.dumps([status, events, sorted({'torch', 'mmdet'} & set(sys.modules))]))
"""


def test_shipped_models_run_without_network_telemetry_or_torch(scene, tmp_path):
    cv2.imwrite(tmp_path / 'a.jpg', scene[0][:300, :400])
    output = subprocess.check_output([sys.executable, '-c', AUDITED_RUN], cwd=tmp_path)
    assert json.loads(output.splitlines()[-1]) == [0, ['import onnxruntime'], []]


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        (['missing.jpg'], 'missing.jpg does not exist'),
        (['empty'], 'No images'),
        (['a.png', '--config', WIRE_CONFIG], '--checkpoint'),
        (['a.png', '--config', 'missing.py', '--checkpoint', WIRE_CHECKPOINT], 'missing.py'),
        (['a.png', '--checkpoint', 'missing.pth'], 'missing.pth'),
        (['a.png', '--checkpoint', 'a.png'], 'a.png is damaged'),
        (['a.png', '--checkpoint', 'other.pth'], 'other.pth: '),
        (['a.png', '--checkpoint', 'missing.onnx'], 'Cannot read the checkpoint'),
        (
            ['a.png', '--checkpoint', WIRE_CHECKPOINT.with_suffix('.onnx'), '--device', 'cuda'],
            'runs on the CPU',
        ),
        (['a.png', '--config', FITTINGS_CONFIG, '--checkpoint', WIRE_CHECKPOINT], 'backbone'),
        (['a.png', '--min-score', '50'], 'must be in [0, 1], got 50'),
        (['a.png', '--device', 'gpu'], 'gpu'),
    ],
)
def test_run_exits_2_on_invalid_arguments_and_writes_nothing(
    tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / 'empty').mkdir()
    Image.new('RGB', (32, 32)).save('a.png')
    torch.save({'weight': torch.ones(1)}, 'other.pth')
    assert main(['run', *map(str, arguments), '--out', 'out']) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / 'out').exists()
