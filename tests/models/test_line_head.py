import plinspect_mm.plugin  # noqa: F401

# isort: split
from types import SimpleNamespace

import pytest
import torch
from mmdet.apis import inference_detector

from plinspect_mm.deploy.wrappers import build_wrapper
from plinspect_mm.engine import load_model
from plinspect_mm.inference.onnx_predictor import OnnxPredictor
from plinspect_mm.inference.pytorch_predictor import PyTorchPredictor
from plinspect_mm.models import LineStripHead
from plinspect_mm.paths import WIRE_V1_CHECKPOINT


def test_each_interface_multiplies_the_odds_of_a_line_by_the_heads(scene, tmp_path):
    head = LineStripHead()
    torch.nn.init.zeros_(head.classifier[1].weight)
    torch.nn.init.constant_(head.classifier[1].bias, torch.tensor(0.8).logit().item())
    checkpoint = torch.load(WIRE_V1_CHECKPOINT, weights_only=True)
    checkpoint['state_dict'].update(head.state_dict(prefix='line_head.'))
    torch.save(checkpoint, path := tmp_path / 'weights.pth')
    (config := tmp_path / 'child.py').write_text(
        "_base_ = 'plinspect_mm::power_line/wire-net.py'\n"
        "model = dict(line_head=dict(type='LineStripHead'))"
    )
    image, exported = (
        scene[0][300:600, 600:900].copy(),
        OnnxPredictor(WIRE_V1_CHECKPOINT.with_suffix('.onnx'), None, 1),
    )
    expected = [4 * line.score / (1 + 3 * line.score) for line in exported(image).lines]
    assert expected

    reference = PyTorchPredictor(config, str(path), 'cpu', None)
    wrapper = build_wrapper(reference.model.detector)

    @torch.no_grad()
    def run_wrapper(_, inputs):  # an export would take many seconds
        outputs = wrapper(**{name: torch.from_numpy(array) for name, array in inputs.items()})
        return [output.numpy() for output in outputs]

    exported.session, exported._has_line_head = SimpleNamespace(run=run_wrapper), True
    sample = inference_detector(load_model(config, str(path), 'cpu'), image)
    assert 'line_verifier' not in sample
    for lines in (reference(image).lines, exported(image).lines, sample.pred_lines):
        assert [line.score for line in lines] == pytest.approx(expected, abs=0.003)
