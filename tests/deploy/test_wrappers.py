from types import SimpleNamespace

import numpy as np
import onnxruntime
import torch
from mmengine import ConfigDict

from plinspect_mm.deploy import DenseBoxWrapper, OnnxMetadata, ResizeRule
from plinspect_mm.deploy.exporter import export_onnx

# isort: split
from mmdet.models.task_modules import DistancePointBBoxCoder, MlvlPointGenerator


class PixelDetector(torch.nn.Module):
    """Predicts a 2×2 box at each bright point of a 4-pixel grid, with one class per channel."""

    data_preprocessor = SimpleNamespace(
        _channel_conversion=False, _enable_normalize=False, pad_size_divisor=1, pad_value=0
    )
    bbox_head = SimpleNamespace(
        num_classes=3,
        prior_generator=MlvlPointGenerator([4]),
        bbox_coder=DistancePointBBoxCoder(),
    )
    test_cfg = ConfigDict(
        score_thr=0.5, nms_pre=5000, nms=dict(iou_threshold=0.5), max_per_img=5000
    )

    def _forward(self, inputs):
        logits = inputs[..., ::4, ::4] - 128
        return [logits], [torch.ones_like(logits[:, :1]).expand(-1, 4, -1, -1)]


def test_exported_nms_takes_any_number_of_boxes_and_separates_classes():
    metadata = OnnxMetadata(
        classes=('a', 'b', 'c'), resize=ResizeRule(), tiler=None, canvas_wh=None, min_score=0
    )
    model = export_onnx(DenseBoxWrapper(PixelDetector()).eval(), metadata)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for value, expected_count in ((0, 0), (255, 32 * 32)):
        inputs = {'image': np.full((128, 128, 3), value, np.uint8), 'size_wh': np.array([128, 128])}
        _, _, labels = session.run(None, inputs)
        assert np.bincount(labels, minlength=3).tolist() == [expected_count] * 3
