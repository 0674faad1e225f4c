"""ONNX metadata of every released version.

The files in `released/onnx-metadata` are the metadata of the shipped models at commits fb9e452
(version 1) and 463df9f (version 2).
"""

import json
from pathlib import Path

import numpy as np
import pytest

import plinspect_mm
from plinspect_mm.deploy import OnnxMetadata
from plinspect_mm.errors import UsageError
from plinspect_mm.inference import OnnxPredictor

METADATA_DIRECTORY = Path(__file__).with_name('released') / 'onnx-metadata'


def read_metadata(name):
    return (METADATA_DIRECTORY / f'{name}.json').read_text()


@pytest.mark.parametrize(('name', 'expected_count'), [('wires-v1', 1), ('wires-v2', 2)])
def test_released_wire_metadata_applies_its_threshold(write_onnx, tmp_path, name, expected_count):
    image = np.zeros((540, 960, 3), np.uint8)
    image[100:106], image[300:306] = 255, 115  # scores 1 and 0.45; the thresholds are 0.5 and 0.4
    predictor = OnnxPredictor(write_onnx(tmp_path / 'a.onnx', read_metadata(name)), None, 1)
    lines = predictor(image).lines
    assert len(lines) == expected_count
    assert lines[0].points_xy[:, 1] == pytest.approx(102.5, abs=0.5)


def test_released_fittings_metadata_applies_its_class_thresholds(write_onnx, tmp_path):
    path = write_onnx(tmp_path / 'a.onnx', read_metadata('fittings-v2'))
    image = np.zeros((672, 896, 3), np.uint8)
    (fitting,) = OnnxPredictor(path, None, 1)(image).fittings
    assert (fitting.label, fitting.box_xyxy) == ('insulator', (10, 60, 40, 90))
    assert len(OnnxPredictor(path, 0.5, 1)(image).fittings) == 2


@pytest.mark.parametrize('name', ['wires-v1', 'wires-v2', 'fittings-v2'])
def test_metadata_round_trip_keeps_every_value(name):
    expected = json.loads(read_metadata(name)) | {'version': 2}
    actual = json.loads(OnnxMetadata.from_json(read_metadata(name)).to_json())
    assert expected.pop('cdgfa', {}).items() <= actual.pop('cdgfa', {}).items()
    assert (expected.pop('tiler') or {}).items() <= (actual.pop('tiler') or {}).items()
    assert expected.items() <= actual.items()


@pytest.mark.parametrize(
    ('text', 'message'), [('{"version": 3}', 'upgrade'), ('{"version": 2}', 'invalid metadata')]
)
def test_unknown_metadata_is_a_usage_error(write_onnx, tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        OnnxPredictor(write_onnx(tmp_path / 'a.onnx', text), None, 1)


@pytest.mark.parametrize(('image_hw', 'expected_count'), [((400, 400), 17), ((100, 100), 1)])
def test_released_tiled_metadata_adds_the_whole_image_pass(
    write_onnx, tmp_path, image_hw, expected_count
):
    tiler = {'size_wh': [100, 100], 'overlap': 0, 'batch_size': 1, 'pad': True}
    changes = {'tiler': tiler, 'resize': {'type': None, 'scale': []}, 'min_score': 0.6}
    path = write_onnx(
        tmp_path / 'a.onnx', json.dumps(json.loads(read_metadata('fittings-v2')) | changes)
    )
    fittings = OnnxPredictor(path, None, 1)(np.zeros((*image_hw, 3), np.uint8)).fittings
    boxes = [fitting.box_xyxy for fitting in fittings]
    assert (len(boxes), (40, 240, 160, 360) in boxes) == (expected_count, expected_count > 1)


@pytest.mark.parametrize(
    ('changes', 'expected'),
    [
        ({'classes': ['broken']}, 'True'),
        ({'classes': ['broken'], 'defect_classes': []}, 'False'),
        ({'classes': ['rust'], 'defect_classes': ['rust']}, 'True'),
    ],
)
def test_defect_classes_come_from_the_metadata_or_the_default(
    write_onnx, inputs, tmp_path, read_rows, changes, expected
):
    metadata = json.loads(read_metadata('fittings-v2')) | {'resize': {'type': None, 'scale': []}}
    path = write_onnx(tmp_path / 'a.onnx', json.dumps(metadata | changes))
    plinspect_mm.run(inputs, tmp_path / 'out', checkpoint=path, only='fittings')
    assert set(read_rows(tmp_path / 'out', 'defect')) == {(expected,)}
