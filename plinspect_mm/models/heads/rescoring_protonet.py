"""The mask rescoring of YOLACT++ (Bolya et al., 2020)."""

from itertools import pairwise
from typing import Any

import torch
from mmdet.models.dense_heads import YOLACTProtonet
from mmdet.registry import MODELS
from mmdet.utils import InstanceList
from torch import Tensor, nn
from torch.nn import functional as F


@MODELS.register_module()
class RescoringProtonet(YOLACTProtonet):
    """A `YOLACTProtonet` that multiplies each score by an IoU predicted from the mask alone.

    Args:
        loss_iou_weight: The weight of the IoU regression loss.
    """

    def __init__(self, *args: Any, loss_iou_weight: float = 25.0, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.loss_iou_weight = loss_iou_weight
        self.iou_net = nn.Sequential()
        for in_channels, out_channels in pairwise((1, 8, 16, 32, 64, 128)):
            self.iou_net.extend(
                [nn.Conv2d(in_channels, out_channels, 3, stride=2, padding=1), nn.ReLU()]
            )
        self.iou_net.append(nn.Conv2d(128, self.num_classes, 1))

    def predict_ious(self, masks: Tensor, labels: Tensor) -> Tensor:
        """Return the (N,) IoUs of (N, H, W) masks, cropped to their boxes, of classes `labels`."""
        return self.iou_net(masks[:, None]).amax(dim=(2, 3)).gather(1, labels[:, None])[:, 0]

    def loss_by_feat(
        self,
        mask_preds: list[Tensor],
        segm_preds: Tensor,
        batch_gt_instances: InstanceList,
        batch_img_metas: list[dict[str, Any]],
        positive_infos: InstanceList,
        **kwargs: Any,
    ) -> dict[str, Any]:
        losses = super().loss_by_feat(
            mask_preds, segm_preds, batch_gt_instances, batch_img_metas, positive_infos, **kwargs
        )
        cropped = self.crop_mask_preds(mask_preds, batch_img_metas, positive_infos)
        errors = []
        for masks, gt_instances, positives in zip(
            cropped, batch_gt_instances, positive_infos, strict=True
        ):
            gt_indices = positives.pos_assigned_gt_inds[: self.max_masks_to_train]
            masks = masks[: len(gt_indices)].detach()
            gt_masks = gt_instances.masks.to_tensor(torch.float32, masks.device)[:, None]
            targets = F.interpolate(gt_masks, masks.shape[1:], mode='bilinear')[gt_indices, 0] > 0.5
            binary_masks = masks > 0.5
            unions = (binary_masks | targets).sum(dim=(1, 2)).clamp(min=1)
            ious = (binary_masks & targets).sum(dim=(1, 2)) / unions
            pred_ious = self.predict_ious(masks, gt_instances.labels[gt_indices])
            errors.append(F.smooth_l1_loss(pred_ious, ious, reduction='none'))
        error = torch.cat(errors)
        return losses | {'loss_mask_iou': self.loss_iou_weight * error.sum() / max(len(error), 1)}

    def predict_by_feat(
        self,
        mask_preds: list[Tensor],
        segm_preds: Tensor,
        results_list: InstanceList,
        batch_img_metas: list[dict[str, Any]],
        **kwargs: Any,
    ) -> InstanceList:
        cropped = self.crop_mask_preds(mask_preds, batch_img_metas, results_list)
        for masks, results in zip(cropped, results_list, strict=True):
            results.scores = results.scores * self.predict_ious(masks, results.labels).clamp(0, 1)
        return super().predict_by_feat(
            mask_preds, segm_preds, results_list, batch_img_metas, **kwargs
        )
