"""LSD, erosion and YOLACT++'s additions."""

from types import SimpleNamespace

import plinspect_mm.plugin  # noqa: F401

# isort: split
import numpy as np
import torch
from mmcv.ops import ModulatedDeformConv2dPack
from mmdet.structures import DetDataSample
from mmengine.runner import Runner
from mmengine.structures import InstanceData, PixelData

from plinspect_mm.experiments.runs import have_same_training
from plinspect_mm.geometry.line_segments import draw_line_segments
from plinspect_mm.models import DeformableResNet, Erosion, RescoringProtonet
from plinspect_mm.paths import CONFIG_DIR

TABLES = CONFIG_DIR / 'power_line/tables'


def test_lsd_marks_long_edges_only():
    image = np.zeros((540, 960, 3), np.uint8)
    image[100:104] = image[300:315, 400:415] = 255
    mask = draw_line_segments(image, min_length=100)  # 25 px at this size
    assert mask[97:107].any(axis=0).mean() > 0.95
    assert not mask[110:].any()


def test_lsd_is_scored_by_the_wire_metric(load_config, tmp_path):
    cfg = load_config(TABLES / 'lsd.py')
    cfg.work_dir = str(tmp_path)
    assert Runner.from_cfg(cfg).test()['wire/TPR'] > 10


def test_erosion_removes_one_pixel_from_each_side():
    scores = torch.zeros(1, 20, 20)
    scores[:, 2:4] = scores[:, 10:15] = 0.9
    mask = Erosion()(DetDataSample(pred_wire_map=PixelData(scores=scores))).pred_wire_map.mask
    assert mask[0].any(dim=1).nonzero().flatten().tolist() == [11, 12, 13]


def test_resnet_101_has_the_11_deformable_layers_of_yolact_plus():
    layers = DeformableResNet(depth=101).modules()
    assert sum(isinstance(layer, ModulatedDeformConv2dPack) for layer in layers) == 11


def test_rescoring_multiplies_a_score_by_its_class_iou():
    head = RescoringProtonet(in_channels=8, num_classes=2)
    with torch.no_grad():
        head.iou_net[-1].weight.zero_()
        head.iou_net[-1].bias.copy_(torch.tensor([0.5, 0.25]))
    instances = InstanceData(
        bboxes=torch.tensor([[0.0, 0, 30, 30]] * 2),
        scores=torch.tensor([0.8, 0.8]),
        labels=torch.tensor([0, 1]),
    )
    meta = dict(img_shape=(32, 32), ori_shape=(32, 32), scale_factor=(1.0, 1.0))
    head.test_cfg = SimpleNamespace(mask_thr=0.5, mask_thr_binary=0.5)
    (result,) = head.predict_by_feat([torch.ones(8, 8, 2)], None, [instances], [meta])
    torch.testing.assert_close(result.scores, torch.tensor([0.4, 0.2]))


def test_only_configs_that_differ_in_post_processor_share_training(load_config):
    plain, eroded, whole = (
        load_config(TABLES / f'mask-rcnn_{name}.py')
        for name in ('960x540', '960x540_erosion', 'whole')
    )
    assert have_same_training(plain, eroded)
    assert not have_same_training(plain, whole)
