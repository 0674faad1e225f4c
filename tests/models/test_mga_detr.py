"""MGA-DETR and its modules inside detectors."""

import copy
import math
from unittest.mock import Mock

import plinspect_mm.plugin  # noqa: F401

# isort: split
import pytest
import skimage.data
import torch
from mmdet.apis import inference_detector
from mmdet.datasets import CocoDataset
from mmdet.registry import MODELS
from mmengine.hooks import ParamSchedulerHook
from mmengine.optim import OptimWrapper
from mmengine.runner import EpochBasedTrainLoop, Runner, load_checkpoint
from torchvision.ops import box_iou

from plinspect_mm.paths import CONFIG_DIR

FAITHFUL = CONFIG_DIR / 'mga_detr/mga-detr_r50.py'
GUIDED = CONFIG_DIR / 'mga_detr/mga-detr-guided_r50.py'
DETR = CONFIG_DIR / 'baselines/detr_r50.py'
both_configs = pytest.mark.parametrize('path', [FAITHFUL, GUIDED], ids=['faithful', 'guided'])


def build_model(cfg, **overrides):
    torch.manual_seed(0)
    return MODELS.build(copy.deepcopy(dict(cfg.model, **overrides))).eval()


def randomize_zero_parameters(module):
    """Randomize zero-initialized parameters, which would make their layers no-ops."""
    for parameter in module.parameters():
        if not parameter.any():
            torch.nn.init.normal_(parameter, std=0.02)
    return module


@pytest.mark.download
@torch.no_grad()
def test_initial_model_detects_the_same_cat_as_detr(load_config):
    boxes = []
    for path in (DETR, FAITHFUL):
        cfg = load_config(path)
        cfg.model.bbox_head.num_classes = 80
        model = build_model(cfg)
        model.init_weights()
        load_checkpoint(model, load_config(FAITHFUL).load_from)
        model.cfg = cfg
        best = inference_detector(model, skimage.data.chelsea()[..., ::-1]).pred_instances[0]
        assert CocoDataset.METAINFO['classes'][best.labels] == 'cat'
        assert best.scores > 0.9
        boxes.append(best.bboxes)
    assert box_iou(*boxes) > 0.8


@pytest.mark.parametrize('encoder', [{}, dict(type='AMMEncoder', keep_ratios=(1, 1, 1))])
@torch.no_grad()
def test_one_level_without_pruning_equals_detr(load_config, box_batch, encoder):
    cfg = load_config(DETR)
    detr = build_model(cfg)
    mga_detr = build_model(cfg, type='MGADETR', encoder=dict(cfg.model.encoder, **encoder))
    assert not mga_detr.load_state_dict(detr.state_dict(), strict=False).unexpected_keys
    batch = detr.data_preprocessor(box_batch([(96, 128), (96, 64)]))
    torch.testing.assert_close(mga_detr(**batch), detr(**batch), atol=1e-4, rtol=1e-4)


@both_configs
def test_decoder_attends_to_fine_levels(load_config, box_batch, path):
    model = randomize_zero_parameters(build_model(load_config(path)))
    batch = model.data_preprocessor(box_batch([(128, 192)]))
    memory = model.encode(batch['inputs'], batch['data_samples'])
    memory.features.retain_grad()
    model.decode(memory)[0][-1, :, :100].sum().backward()
    attended = memory.token_indices[memory.features.grad.any(dim=2)]
    assert {8, 16} <= set(memory.tokens.strides[attended].tolist())


@MODELS.register_module(force=True)
class PatchBackbone(torch.nn.ModuleList):
    """Strides 8, 16 and 32. Each cell reads only its own pixels, so padding cannot leak in."""

    def __init__(self):
        super().__init__(torch.nn.Conv2d(3, 8, stride, stride) for stride in (8, 16, 32))

    def forward(self, images):
        return tuple(conv(images) for conv in self)


@both_configs
@pytest.mark.parametrize('size_hw', [(128, 160), (64, 96)], ids=['400-fine', '120-fine'])
@torch.no_grad()
def test_predictions_are_invariant_to_batch_padding(load_config, box_batch, path, size_hw):
    neck = [
        dict(type='MVGT', in_channels=[8] * 3),
        dict(type='ChannelMapper', in_channels=[8] * 3, out_channels=256, kernel_size=1),
    ]
    model = randomize_zero_parameters(
        build_model(load_config(path), backbone=dict(type='PatchBackbone'), neck=neck)
    )
    expected, actual = (
        model.test_step(box_batch(sizes))[0] for sizes in ([size_hw], [size_hw, (192, 256)])
    )
    assert (expected.batch_input_shape, actual.batch_input_shape) == (size_hw, (192, 256))
    expected, actual = (
        torch.cat([instances.bboxes, 100 * instances.scores[:, None]], dim=1)
        for instances in (expected.pred_instances, actual.pred_instances)
    )
    # Nearly equal scores may swap ranks, so match each prediction to its nearest, both ways.
    distances = torch.cdist(expected, actual, p=math.inf)
    assert max(distances.amin(dim=0).max(), distances.amin(dim=1).max()) < 0.002


@torch.no_grad()
def test_prediction_leaves_the_state_dict_unfused_and_follows_new_weights(load_config, box_batch):
    cfg = load_config(DETR)
    cfg.merge_from_dict({'model.backbone.depth': 18, 'model.neck.in_channels': [512]})
    model, images = build_model(cfg, type='MGADETR'), torch.randn(1, 3, 64, 64)
    state_dict = copy.deepcopy(model.state_dict())
    stale = model.extract_feat(images)
    torch.testing.assert_close(model.state_dict(), state_dict, rtol=0, atol=0)
    state_dict['backbone.bn1.bias'] += 1
    model.load_state_dict(state_dict)
    expected = model.neck(model.backbone(images))
    assert not torch.allclose(stale[0], expected[0], atol=1e-3)
    torch.testing.assert_close(model.extract_feat(images), expected, rtol=1e-3, atol=1e-4)


@torch.no_grad()
def test_mvgt_receives_the_padding_inside_an_upstream_detector(load_config, box_batch):
    model = build_model(load_config(CONFIG_DIR / 'examples/yolox_mvgt-bifpn.py'))
    residuals = []
    randomize_zero_parameters(model.neck[0]).register_forward_hook(
        lambda _, inputs, outputs: residuals.append(outputs[0] - inputs[0][0])
    )
    model.test_step(box_batch([(64, 64), (64, 128)]))
    assert residuals[0][0, ..., :8].any() and residuals[0][1, ..., 8:].any()
    assert not residuals[0][0, ..., 8:].any()


@both_configs
@torch.no_grad()
def test_tiled_model_matches_the_plain_model_on_one_tile(load_config, box_batch, path):
    cfg = load_config(path)
    plain = randomize_zero_parameters(build_model(cfg))
    tiled = build_model(
        cfg, type='TiledDetector', detector_type=cfg.model.type, tile_size=(128, 96)
    )
    tiled.load_state_dict(plain.state_dict())
    expected, actual = (
        model.test_step(box_batch([(96, 128)]))[0].pred_instances for model in (plain, tiled)
    )
    torch.testing.assert_close(actual.scores.max(), expected.scores.max())
    wide = tiled.test_step(box_batch([(96, 256)]))[0].pred_instances.bboxes
    assert wide[:, 0].min() < 128 < wide[:, 0].max()


def test_learning_rate_follows_cosine_and_drops_10_percent_on_plateau(load_config):
    cfg = load_config(FAITHFUL)
    wrapper = OptimWrapper(torch.optim.SGD([torch.zeros(1)], lr=1))
    runner = Mock(max_epochs=4, train_dataloader=range(5))
    runner._train_loop = object.__new__(EpochBasedTrainLoop)
    runner.param_schedulers = Runner._build_param_scheduler(runner, cfg.param_scheduler, wrapper)
    hook, rates = ParamSchedulerHook(), []
    for score in (0.2, 0.1, 0.3):
        for step in range(5):
            wrapper.step()
            hook.after_train_iter(runner, step)
        hook.after_train_epoch(runner)
        hook.after_val_epoch(runner, {'coco/bbox_mAP': score})
        rates.append(wrapper.get_lr()['lr'][0])
    cosine = [(1 + math.cos(math.pi * epoch / 4)) / 2 for epoch in (1, 2, 3)]
    assert rates == pytest.approx([cosine[0], 0.9 * cosine[1], 0.9 * cosine[2]])
