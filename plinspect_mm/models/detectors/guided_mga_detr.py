"""MGA-DETR with additional queries from small-object proposals. This is not in the paper.

DETR's queries learn from one-to-one matching, which is too sparse to learn 20-pixel defects in a
short schedule. Here every token learns to propose a box by one-to-many matching, and the best small
proposals are appended to the learned queries.
"""

from typing import Any

import torch
from mmdet.models.losses import GIoULoss, QualityFocalLoss
from mmdet.models.task_modules.assigners import DynamicSoftLabelAssigner
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmdet.structures.bbox import bbox_xyxy_to_cxcywh
from mmdet.utils import reduce_mean
from mmengine.model import bias_init_with_prob
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torch.nn import functional as F

from plinspect_mm.models.detectors.mga_detr import MGADETR, EncoderOutput
from plinspect_mm.models.layers.proposals import (
    ProposalHead,
    Proposals,
    compute_attention_bias,
    select_topk_with_nms,
)
from plinspect_mm.models.layers.token_scoring import gather_tokens
from plinspect_mm.models.layers.tokens import Tokens

_NMS_IOU_THRESHOLD = 0.5
_PROPOSAL_LOSS_WEIGHT = 20.0  # balances the summed losses of six decoder layers


@MODELS.register_module()
class GuidedMGADETR(MGADETR):
    """An `MGADETR` whose decoder also refines dense proposals of small objects.

    Args:
        num_proposals: The number of queries that come from proposals.
        max_proposal_area: The largest area of a proposal, as a fraction of the image. Larger
            objects are left to the learned queries, which are pretrained on COCO.
    """

    def __init__(
        self, *args: Any, num_proposals: int = 50, max_proposal_area: float = 0.04, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        if not self.bbox_head.loss_cls.use_sigmoid:
            raise ValueError('GuidedMGADETR requires bbox_head.loss_cls.use_sigmoid=True')
        self.num_proposals, self.max_proposal_area = num_proposals, max_proposal_area
        self.small_objects = ProposalHead(self.encoder.embed_dims, self.bbox_head.num_classes)
        self.assigner = DynamicSoftLabelAssigner()
        self.proposal_class_loss = QualityFocalLoss(loss_weight=_PROPOSAL_LOSS_WEIGHT)
        self.proposal_box_loss = GIoULoss(loss_weight=2 * _PROPOSAL_LOSS_WEIGHT)

    def init_weights(self) -> None:
        super().init_weights()
        nn.init.constant_(self.bbox_head.fc_cls.bias, bias_init_with_prob(0.01))

    def encode_tokens(self, tokens: Tokens, images_wh: Tensor) -> EncoderOutput:
        # Only the proposal losses train the fine levels: the decoder's gradient would dominate.
        fine, coarse = tokens.features.tensor_split([tokens.num_fine], dim=1)
        detached = tokens._replace(features=torch.cat([fine.detach(), coarse], dim=1))
        proposals = self.small_objects(tokens.features, tokens.centers_xy, tokens.strides)
        return super().encode_tokens(detached, images_wh)._replace(proposals=proposals)

    def decode(self, memory: EncoderOutput) -> tuple[Tensor, Tensor]:
        proposals, valid = self._select_proposals(memory)
        boxes = bbox_xyxy_to_cxcywh(proposals.boxes_xyxy) / memory.images_wh.repeat(1, 2)[:, None]
        learned = self.query_embedding.weight.expand(len(boxes), -1, -1)
        num_learned, tokens, indices = learned.shape[1], memory.tokens, memory.token_indices
        query = torch.cat([torch.zeros_like(learned), proposals.features.to(learned.dtype)], dim=1)
        query_pos = torch.cat([learned, self.encode_positions(boxes[..., :2]).to(learned.dtype)], 1)

        attention_bias = compute_attention_bias(
            proposals.boxes_xyxy, tokens.centers_xy[indices], tokens.strides[indices]
        )
        cross_attn_mask = F.pad(attention_bias, (0, 0, num_learned, 0)).to(query.dtype)
        self_attn_mask = F.pad(~valid, (num_learned, 0))[:, None].expand(-1, query.shape[1], -1)
        num_heads = self.decoder.layers[0].cross_attn.num_heads
        hidden_states = self.run_decoder(
            memory,
            query,
            query_pos,
            self_attn_mask=self_attn_mask.repeat_interleave(num_heads, dim=0),
            cross_attn_mask=cross_attn_mask.repeat_interleave(num_heads, dim=0),
        )

        learned_logits, learned_boxes = self.run_head(hidden_states[:, :, :num_learned])
        logits, boxes = self.small_objects.refine_proposals(
            hidden_states[:, :, num_learned:], proposals.logits, boxes
        )
        logits = logits.masked_fill(~valid[..., None], -30)
        return torch.cat([learned_logits, logits], dim=2), torch.cat([learned_boxes, boxes], dim=2)

    def _is_small(self, boxes_xyxy: Tensor, images_wh: Tensor) -> Tensor:
        areas = (boxes_xyxy[..., 2:] - boxes_xyxy[..., :2]).prod(dim=-1)
        return areas <= self.max_proposal_area * images_wh.prod(dim=-1, keepdim=True)

    @torch.no_grad()
    def _select_proposals(self, memory: EncoderOutput) -> tuple[Proposals, Tensor]:
        """Return the best proposals, and a mask of those that are small and not from padding."""
        proposals = memory.proposals
        assert proposals is not None
        valid = memory.tokens.valid & self._is_small(proposals.boxes_xyxy, memory.images_wh)
        scores = proposals.logits.amax(dim=-1).sigmoid().masked_fill(~valid, -2)
        indices = select_topk_with_nms(
            scores, proposals.boxes_xyxy, self.num_proposals, _NMS_IOU_THRESHOLD
        )
        selected = Proposals(*(gather_tokens(values, indices) for values in proposals))
        return selected, gather_tokens(valid, indices)

    def loss_by_memory(self, memory: EncoderOutput, samples: SampleList) -> dict[str, Tensor]:
        tokens, proposals = memory.tokens, memory.proposals
        assert proposals is not None
        priors = torch.cat([tokens.centers_xy, tokens.strides[:, None].expand(-1, 2)], dim=1)
        targets = []
        for index, (valid, sample) in enumerate(zip(tokens.valid, samples, strict=True)):
            # A large box has so many positive tokens that it would dominate the loss.
            is_small = self._is_small(sample.gt_instances.bboxes, memory.images_wh[index])
            pred_instances = InstanceData(
                scores=proposals.logits[index, valid],
                bboxes=proposals.boxes_xyxy[index, valid],
                priors=priors[valid],
            )
            targets.append(self._assign_targets(pred_instances, sample.gt_instances[is_small]))
        labels, ious, gt_boxes = map(torch.cat, zip(*targets, strict=True))
        is_positive = labels < self.bbox_head.num_classes
        avg_factor = reduce_mean(ious.sum()).clamp(min=1)
        logits, boxes = proposals.logits[tokens.valid], proposals.boxes_xyxy[tokens.valid]
        return super().loss_by_memory(memory, samples) | {
            'proposal.loss_cls': self.proposal_class_loss(
                logits, (labels, ious), avg_factor=avg_factor
            ),
            'proposal.loss_iou': self.proposal_box_loss(
                boxes[is_positive], gt_boxes, ious[is_positive], avg_factor=avg_factor
            ),
        }

    @torch.no_grad()
    def _assign_targets(
        self, pred_instances: InstanceData, gt_instances: InstanceData
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Assign as RTMDet does. Return each token's label and IoU, and each positive's box."""
        result = self.assigner.assign(pred_instances, gt_instances)
        is_positive = result.gt_inds > 0
        return (
            result.labels.where(is_positive, self.bbox_head.num_classes),
            result.max_overlaps.where(is_positive, 0),
            gt_instances.bboxes[result.gt_inds[is_positive] - 1],
        )
