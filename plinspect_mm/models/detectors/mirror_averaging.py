"""A dense box detector that averages its predictions over an image and its three flips."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.detectors import SingleStageDetector
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from torch import Tensor

# For each flip, its tensor dimensions and its permutation of (left, top, right, bottom).
_FLIPS = (([3], [2, 1, 0, 3]), ([2], [0, 3, 2, 1]), ([2, 3], [2, 3, 0, 1]))


@MODELS.register_module()
class MirrorAveragingDetector(SingleStageDetector):
    """A `SingleStageDetector` that averages the head's outputs over four flips, before NMS.

    It requires RTMDet's head with priors at cell centers. Training is unchanged. MMDetection's
    `DetTTAModel` merges boxes instead, which keeps each view's false positives and cannot be
    exported.
    """

    def _forward(self, batch_inputs: Tensor, batch_data_samples: SampleList | None = None) -> Any:
        # The cells of flipped images align only if the size is a multiple of the largest stride.
        stride, _ = self.bbox_head.prior_generator.strides[-1]
        height, width = ((side + stride - 1) // stride * stride for side in batch_inputs.shape[2:])
        padding = 0, width - batch_inputs.shape[3], 0, height - batch_inputs.shape[2]
        images = F.pad(batch_inputs, padding)

        logits, distances = ([maps] for maps in super()._forward(images))
        for dims, side_order in _FLIPS:
            flip_logits, flip_distances = super()._forward(images.flip(dims))
            logits.append([level.flip(dims) for level in flip_logits])
            distances.append([level.flip(dims)[:, side_order] for level in flip_distances])
        return _average_levels(logits), _average_levels(distances)

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: SampleList, rescale: bool = True
    ) -> SampleList:
        metas = [sample.metainfo for sample in batch_data_samples]
        maps = self._forward(batch_inputs)
        pred_instances = self.bbox_head.predict_by_feat(
            *maps, batch_img_metas=metas, rescale=rescale
        )
        return self.add_pred_to_datasample(batch_data_samples, pred_instances)


def _average_levels(views: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    return [torch.stack(level).mean(0) for level in zip(*views, strict=True)]
