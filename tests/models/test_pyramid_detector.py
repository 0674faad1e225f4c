import cv2
import numpy as np
import pytest
import torch
from torchvision.ops import batched_nms

from plinspect_mm.engine.model_loading import load_model
from plinspect_mm.models import PyramidDetector
from plinspect_mm.paths import FITTINGS_CHECKPOINT, FITTINGS_CONFIG
from plinspect_mm.synthetic.demo_scene import render_tower_scene

# isort: split
from mmdet.models.detectors import SingleStageDetector
from mmdet.structures import DetDataSample


def make_samples(size_hw, scale):
    return [DetDataSample(metainfo={'img_shape': size_hw, 'scale_factor': (scale, scale)})]


@torch.no_grad()
def test_prediction_is_the_nms_of_the_upstream_detector_at_each_scale():
    model = load_model(FITTINGS_CONFIG, str(FITTINGS_CHECKPOINT), 'cpu')
    image = cv2.resize(render_tower_scene()[:1024, :1536], (384, 256), interpolation=cv2.INTER_AREA)
    inputs = model.data_preprocessor({'inputs': [torch.from_numpy(image).permute(2, 0, 1)]})[
        'inputs'
    ]
    model.max_side = 40
    actual = model.predict(inputs, make_samples((256, 384), 0.25))[0].pred_instances

    iou_threshold = model.test_cfg.nms.iou_threshold
    model.bbox_head.test_cfg.update(nms={'type': 'nms', 'iou_threshold': 1.0}, max_per_img=10_000)
    results = [
        SingleStageDetector.predict(
            model, torch.nn.AvgPool2d(n)(inputs), make_samples((256 // n, 384 // n), 0.25 / n)
        )[0].pred_instances
        for n in model.reductions
    ]
    is_small = (results[0].bboxes[:, 2:] - results[0].bboxes[:, :2]).amax(1) <= 40 / 0.25
    assert not is_small.all()
    results[0] = results[0][is_small]
    merged = results[0].cat(results)
    indices = batched_nms(merged.bboxes, merged.scores, merged.labels, iou_threshold)[: len(actual)]
    assert set(np.sign(indices.numpy() + 0.5 - len(results[0]))) == {-1, 1}  # from both scales
    torch.testing.assert_close(actual.bboxes, merged.bboxes[indices])
    torch.testing.assert_close(actual.scores, merged.scores[indices])


def test_fractional_reduction_is_refused():
    with pytest.raises(ValueError, match=r'powers of 2, got \(1, 0.5\)'):
        PyramidDetector(reductions=(1, 0.5))
