"""A dense box detector that predicts on an image at several scales."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch.nn.functional as F
from mmcv.ops import batched_nms
from mmdet.models.detectors import SingleStageDetector
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmengine.structures import InstanceData
from torch import Tensor


@MODELS.register_module()
class PyramidDetector(SingleStageDetector):
    """A `SingleStageDetector` that predicts on reduced copies of its input, and merges by NMS.

    A small network finds small objects only at a high resolution, and covers a long object with
    one box only at a low one. Halving adds a quarter to the cost. Training is unchanged.

    Args:
        reductions: The powers of 2 by which the input is reduced.
        max_side: A box with a longer side, in the pixels that it was predicted on, is dropped
            at every scale but the coarsest, which sees more of its object.
        kwargs: `SingleStageDetector`'s.
    """

    def __init__(
        self, reductions: Sequence[int] = (1, 2), max_side: float = 320, **kwargs: Any
    ) -> None:
        if not reductions or not all(
            isinstance(n, int) and n > 0 and n.bit_count() == 1 for n in reductions
        ):
            raise ValueError(f'reductions must be powers of 2, got {reductions}')
        super().__init__(**kwargs)
        self.reductions, self.max_side = reductions, max_side

    def forward_pyramid(self, batch_inputs: Tensor) -> Iterator[tuple[int, Any]]:
        """Yield each reduction with the head's outputs for it."""
        for reduction in self.reductions:
            images = batch_inputs
            for _ in range(reduction.bit_length() - 1):  # average pooling, but faster in ONNX
                images = F.interpolate(images, scale_factor=0.5, mode='bilinear')
            yield reduction, self._forward(images)

    def select_boxes(self, boxes: Tensor, reduction: int) -> Tensor:
        """Return the indices of the (N, 4) `boxes`, predicted at `reduction`, that are kept."""
        max_side = math.inf if reduction == max(self.reductions) else self.max_side
        return ((boxes[:, 2:] - boxes[:, :2]).amax(1) <= max_side).nonzero()[:, 0]

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: SampleList, rescale: bool = True
    ) -> SampleList:
        candidates = []
        for reduction, outputs in self.forward_pyramid(batch_inputs):
            metas = [
                {'img_shape': [side / reduction for side in sample.img_shape]}
                for sample in batch_data_samples
            ]
            results = self.bbox_head.predict_by_feat(
                *outputs, batch_img_metas=metas, with_nms=False
            )
            results = [item[self.select_boxes(item.bboxes, reduction)] for item in results]
            for instances in results:
                instances.bboxes *= reduction
            candidates.append(results)

        merged = []
        for sample, *results in zip(batch_data_samples, *candidates, strict=True):
            instances = InstanceData.cat(results)
            if len(instances):
                fields = instances.bboxes, instances.scores, instances.labels
                detections, indices = batched_nms(*fields, self.test_cfg.nms)
                instances = instances[indices]
                instances.scores = detections[:, -1]  # soft NMS changes them
            if rescale:
                instances.bboxes /= instances.bboxes.new_tensor(sample.scale_factor).repeat(2)
            merged.append(instances[: self.test_cfg.max_per_img])
        return self.add_pred_to_datasample(batch_data_samples, merged)
