"""Compare each shipped model's findings in the demo's scene with stored values.

After a deliberate change, look at the demo's overlay, then run this file as a script to store them.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from plinspect_mm.cli import main
from plinspect_mm.inference.onnx_predictor import OnnxPredictor
from plinspect_mm.paths import (
    FITTINGS_CHECKPOINT,
    INSULATOR_CHECKPOINT,
    WIRE_CHECKPOINT,
    WIRE_V1_CHECKPOINT,
)
from plinspect_mm.synthetic.demo_scene import render_tower_scene

EXPECTED_PATH = Path(__file__).with_name('shipped_models.json')
MODELS = {
    path.stem: path.with_suffix('.onnx')
    for path in (WIRE_CHECKPOINT, WIRE_V1_CHECKPOINT, FITTINGS_CHECKPOINT, INSULATOR_CHECKPOINT)
}


def summarize_prediction(name, image):
    """Return mean wire scores on a grid, or the five best boxes, before any threshold."""
    prediction = OnnxPredictor(MODELS[name], None, 1).predict(image)
    if prediction.wire_scores is not None:
        percentages = 100 * prediction.wire_scores.reshape(4, 270, 4, 480).mean((1, 3), float)
        return {'scores': percentages.ravel().round(3).tolist(), 'boxes': [], 'labels': []}
    best = sorted(prediction.fittings, key=lambda fitting: -fitting.score)[:5]
    return {
        'scores': [round(fitting.score, 3) for fitting in best],
        'boxes': [round(edge) for fitting in best for edge in fitting.box_xyxy],
        'labels': [fitting.label for fitting in best],
    }


@pytest.fixture(scope='module')
def image():
    return render_tower_scene()


@pytest.mark.parametrize('name', MODELS)
def test_shipped_model_gives_its_stored_output(name, image):
    expected, actual = (
        json.loads(EXPECTED_PATH.read_text())[name],
        summarize_prediction(name, image),
    )
    assert actual['labels'] == expected['labels']
    np.testing.assert_allclose(actual['scores'], expected['scores'], atol=0.01)
    np.testing.assert_allclose(actual['boxes'], expected['boxes'], atol=2)


def test_demo_finds_wires_and_fittings(tmp_path):
    assert main(['demo', '--out', str(tmp_path)]) == 0
    record = json.loads((tmp_path / 'results.jsonl').read_text())
    assert len(record['lines']) >= 4
    assert 'insulator' in {fitting['label'] for fitting in record['fittings']}


if __name__ == '__main__':
    outputs = {name: summarize_prediction(name, render_tower_scene()) for name in MODELS}
    EXPECTED_PATH.write_text(json.dumps(outputs) + '\n')
