import itertools
import json
import runpy
import sys
from pathlib import Path

import plinspect_mm.plugin  # noqa: F401

# isort: split
import pytest
import torch
import torchvision
from mmcv import ops
from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss

from plinspect_mm.compat.mmcv_extension import is_fallback_installed
from plinspect_mm.compat.mmcv_ops import REPLACEMENT_OPS

pytestmark = pytest.mark.skipif(not is_fallback_installed(), reason='mmcv is compiled')


@pytest.mark.parametrize(('offset', 'expected_indices'), [(0, [1, 0]), (1, [1])])
def test_nms_applies_offset(offset, expected_indices):
    # The IoU is 2/6, or 6/12 when the far edges count as pixels.
    boxes = torch.tensor([[0.0, 0, 2, 2], [1, 0, 3, 2]])
    assert ops.nms(boxes, torch.tensor([0.1, 0.9]), 0.4, offset)[1].tolist() == expected_indices


def test_roi_align_values_and_gradient_on_ramp():
    ramp = torch.arange(8.0).expand(1, 1, 6, 8).clone().requires_grad_()
    rois = torch.tensor([[0.0, 2, 2, 10, 6]])
    pooled = ops.RoIAlign((1, 2), spatial_scale=0.5)(ramp, rois)
    assert pooled.flatten().tolist() == [1.5, 3.5]
    reference = torchvision.ops.roi_align(ramp, rois, (1, 2), 0.5, aligned=True)
    gradients = [torch.autograd.grad(out.square().sum(), ramp) for out in (pooled, reference)]
    torch.testing.assert_close(*gradients)


def test_focal_loss_matches_mmdet_pytorch_version():
    logits = torch.randn(6, 3, generator=torch.Generator().manual_seed(0), requires_grad=True)
    labels = torch.tensor([0, 1, 2, 3, 3, 0])
    actual = ops.sigmoid_focal_loss(logits, labels, 2.0, 0.25, None, 'sum')
    expected = py_sigmoid_focal_loss(logits, torch.eye(4)[labels, :3], reduction='sum')
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in (actual, expected)))


def test_unsupported_op_raises_with_its_name():
    with pytest.raises(NotImplementedError, match='box_iou_rotated'):
        ops.box_iou_rotated(torch.ones(1, 5), torch.ones(1, 5))


CASES = runpy.run_path(str(Path(__file__).with_name('op_cases.py')))


def assert_all_close(actual, expected):
    for actual_values, expected_values in zip(actual, expected, strict=True):
        assert actual_values == pytest.approx(expected_values, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize('name', CASES['CPU_CASES'])
def test_values_and_gradients_match_compiled_mmcv(name):
    assert_all_close(CASES['run_case'](name), json.loads(CASES['RECORD_PATH'].read_bytes())[name])


@pytest.mark.gpu
@pytest.mark.parametrize('name', [*CASES['CPU_CASES'], 'focal_loss', 'carafe', 'masked_conv'])
def test_cuda_matches_cpu(name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, 'allow_tf32', False)
    assert_all_close(CASES['run_case'](name, 'cuda'), CASES['run_case'](name))


def test_carafe_matches_per_pixel_reference():
    generator = torch.Generator().manual_seed(0)
    features, kernels = (torch.rand(s, generator=generator) for s in [(1, 4, 3, 2), (1, 18, 6, 4)])
    actual, padded = (
        ops.carafe(features, kernels, 3, 2, 2),
        torch.nn.functional.pad(features, [1] * 4),
    )
    for channel, y, x in itertools.product(range(4), range(6), range(4)):
        neighborhood = padded[0, channel, y // 2 : y // 2 + 3, x // 2 : x // 2 + 3].flatten()
        expected = neighborhood @ kernels[0, :, y, x].view(2, 9)[channel // 2]
        assert actual[0, channel, y, x].item() == pytest.approx(expected.item(), abs=1e-5)


def test_masked_conv_is_zero_outside_mask():
    layer, features = ops.MaskedConv2d(1, 1, 3, padding=1), torch.ones(1, 1, 1, 2)
    masked = layer(features, torch.tensor([[[1.0, 0.0]]]))
    assert masked.flatten().tolist() == [layer(features)[0, 0, 0, 0].item(), 0]


def test_no_module_holds_a_replaced_op():
    replacements = {op.__name__: op for op in REPLACEMENT_OPS}
    holders = {
        f'{module_name}.{name}': value is replacements[name]
        for module_name, module in list(sys.modules.items())
        if module_name.startswith(('mmcv.', 'mmdet.'))
        for name, value in vars(module).items()
        if name in replacements
    }
    assert 'mmcv.ops.saconv.deform_conv2d' in holders
    assert [name for name, is_replaced in holders.items() if not is_replaced] == []


def test_deformable_sac_with_zero_offsets_matches_plain_sac():
    torch.manual_seed(0)
    plain, deformable = (ops.SAConv2d(2, 3, 3, padding=1, use_deform=on) for on in (False, True))
    deformable.load_state_dict(plain.state_dict(), strict=False)
    features = torch.randn(1, 2, 8, 8)
    torch.testing.assert_close(deformable(features), plain(features), atol=1e-4, rtol=1e-4)
