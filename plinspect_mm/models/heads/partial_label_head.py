"""RTMDet's head for images in which only some classes are annotated."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.dense_heads import RTMDetSepBNHead
from mmdet.registry import MODELS
from mmdet.utils import InstanceList
from torch import Tensor

_MASKED_LOGIT = -30.0  # its loss as a negative is 0, and a constant has no gradient


@MODELS.register_module()
class PartialLabelRTMDetHead(RTMDetSepBNHead):
    """Computes no loss for classes outside a sample's `annotated_labels`, from `MergedDataset`.

    A sample without that key has all classes annotated.
    """

    def loss_by_feat(
        self,
        cls_scores: Sequence[Tensor],
        bbox_preds: Sequence[Tensor],
        batch_gt_instances: InstanceList,
        batch_img_metas: Sequence[dict[str, Any]],
        *args: Any,
    ) -> dict[str, Any]:
        all_labels = range(self.num_classes)
        is_annotated = torch.tensor(
            [
                [label in meta.get('annotated_labels', all_labels) for label in all_labels]
                for meta in batch_img_metas
            ],
            device=cls_scores[0].device,
        )
        masked = [level.where(is_annotated[..., None, None], _MASKED_LOGIT) for level in cls_scores]
        return super().loss_by_feat(masked, bbox_preds, batch_gt_instances, batch_img_metas, *args)
