import plinspect_mm.plugin  # noqa: F401

# isort: split
import pytest
import torch
from mmcv.cnn import ConvModule
from mmdet.models.backbones import CSPDarknet, ResNet
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine import Config, DefaultScope
from torch import nn

from plinspect_mm.models.utils import fusion
from plinspect_mm.models.utils.fusion import get_fused_copy

NORM = dict(norm_cfg=dict(type='BN'))
CONTEXT = dict(cfg=dict(type='ContextBlock', ratio=0.25), position='after_conv3')


class NormBeforeConv(nn.Module):
    """Its registration order is the reverse of its execution order."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)

    def forward(self, images):
        return self.conv(self.norm(images))


def build_shared_conv_pairs():
    first, second = (ConvModule(3, 3, 1, **NORM) for _ in range(2))
    second.conv = first.conv
    return nn.Sequential(first, second)


def get_norms(model):
    return [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]


@torch.no_grad()
def randomize_norms(model):
    for norm in get_norms(model):
        for values in (*norm.parameters(), norm.running_mean, norm.running_var):
            values.uniform_(0.5, 1)
    model.eval()
    return model


@pytest.mark.parametrize(
    ('build', 'unfused_count'),
    [
        (lambda: ResNet(18, base_channels=8), 0),
        (lambda: ResNet(50, base_channels=8, deep_stem=True, avg_down=True), 0),
        (lambda: ResNet(50, base_channels=8, plugins=[CONTEXT]), 0),
        (lambda: CSPDarknet(deepen_factor=0.33, widen_factor=0.125), 0),
        (lambda: ConvModule(3, 4, 1, order=('conv', 'act', 'norm'), **NORM), 1),
        (lambda: nn.Sequential(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4, affine=False)), 1),
        (NormBeforeConv, 1),
        (build_shared_conv_pairs, 0),
    ],
)
@torch.no_grad()
def test_fused_copy_matches_the_model_and_does_not_modify_it(build, unfused_count):
    torch.manual_seed(0)
    model, images = randomize_norms(build()), torch.randn(1, 3, 64, 96)
    expected, fused = model(images), get_fused_copy(model)
    torch.testing.assert_close(fused(images), expected, rtol=1e-3, atol=1e-3)
    torch.testing.assert_close(model(images), expected, rtol=0, atol=0)
    assert len(get_norms(fused)) == unfused_count


@pytest.mark.parametrize(
    'name',
    [
        'yolox/yolox_tiny_8xb8-300e_coco',
        'rtmdet/rtmdet_tiny_8xb32-300e_coco',
        'retinanet/retinanet_r18_fpn_1x_coco',
        'pafpn/faster-rcnn_r50_pafpn_1x_coco',
        'mask_rcnn/mask-rcnn_r50_fpn_1x_coco',
    ],
)
@torch.no_grad()
def test_upstream_detectors_predict_the_same_in_channels_last_format(name):
    model_cfg = Config.fromstring(f"_base_ = 'mmdet::{name}.py'", '.py').model
    model_cfg.test_cfg.get('rcnn', model_cfg.test_cfg).update(score_thr=0, max_per_img=5)
    model_cfg.test_cfg.get('rpn', {}).update(max_per_img=10)
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope('mmdet'):
        model = MODELS.build(model_cfg).eval()
    fused, images = get_fused_copy(model), torch.randn(1, 3, 64, 96)
    assert fused.extract_feat(images)[0].is_contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(
        fused.extract_feat(images), model.extract_feat(images), rtol=1e-3, atol=1e-3
    )
    shapes = dict(img_shape=(64, 96), ori_shape=(64, 96), scale_factor=(1, 1))
    actual, expected = (
        detector.predict(images, [DetDataSample(metainfo=shapes)])[0].pred_instances.scores[:3]
        for detector in (fused, model)
    )
    assert len(expected) == 3
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4)


def test_unchanged_weights_are_fused_once(monkeypatch):
    calls, fuse_conv_bn = [], fusion.fuse_conv_bn
    monkeypatch.setattr(fusion, 'fuse_conv_bn', lambda pair: calls.append(fuse_conv_bn(pair)))
    model = randomize_norms(ResNet(18, base_channels=8))
    for _ in range(3):
        get_fused_copy(model)
    assert len(calls) == len(get_norms(model)) == 20


def run_training_step(model):
    model.train()
    with torch.enable_grad():
        model(torch.randn(2, 3, 8, 8)).square().mean().backward()
    torch.optim.SGD(model.parameters(), lr=0.5).step()
    model.eval()


WEIGHT_UPDATES = {
    'training': run_training_step,
    'loading': lambda model: model.load_state_dict(ConvModule(3, 4, 3, **NORM).state_dict()),
    'write-through-data': lambda model: model.conv.weight.data.mul_(2),  # as in `EMAHook`
    'channel-swap': lambda model: model.conv.weight.data.copy_(model.conv.weight.flip(1)),
    'statistics': lambda model: model.bn.running_mean.data.sub_(1),
    'dtype': lambda model: model.double(),
}


@pytest.mark.parametrize('update', WEIGHT_UPDATES)
@torch.no_grad()
def test_fused_copy_follows_weight_updates(update):
    torch.manual_seed(0)
    model, images = randomize_norms(ConvModule(3, 4, 3, **NORM)), torch.randn(1, 3, 8, 8)
    stale = get_fused_copy(model)(images)
    WEIGHT_UPDATES[update](model)
    images = images.to(model.conv.weight.dtype)
    assert stale.tolist() != model(images).tolist()
    torch.testing.assert_close(get_fused_copy(model)(images), model(images))
