"""Dense box proposals, and their selection as decoder queries."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert, box_iou

from plinspect_mm.models.layers.token_scoring import gather_tokens

_PRE_NMS_FACTOR = 5


class Proposals(NamedTuple):
    """One box for each of n tokens.

    Attributes:
        features: (B, n, C).
        logits: (B, n, num_classes).
        boxes_xyxy: (B, n, 4) in pixels.
    """

    features: Tensor
    logits: Tensor
    boxes_xyxy: Tensor


class ProposalHead(nn.Module):
    """Predicts a box per token (`first_guess`), and refines the selected ones (`correction`)."""

    def __init__(self, channels: int, num_classes: int) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            nn.LayerNorm(channels),
            nn.Linear(channels, channels),
            nn.SiLU(),
            nn.Linear(channels, channels),
            nn.LayerNorm(channels),
            nn.SiLU(),
        )
        self.first_guess = nn.Linear(channels, num_classes + 4)
        self.correction = nn.Linear(channels, num_classes + 4)
        with torch.no_grad():
            for layer in (self.first_guess, self.correction):
                layer.weight.zero_()
                layer.bias.zero_()
            self.first_guess.bias[:-4] = -math.log(99)  # a prior probability of 0.01

    def forward(self, tokens: Tensor, centers_xy: Tensor, strides: Tensor) -> Proposals:
        """Predict from (B, N, C) tokens, with (N, 2) centers and (N,) strides in pixels."""
        features = self.trunk(tokens)
        outputs = self.first_guess(features).float()
        anchors = torch.cat([centers_xy, 3 * strides[..., None].expand_as(centers_xy)], dim=-1)
        boxes = _apply_deltas(anchors, outputs[..., -4:])
        return Proposals(features, outputs[..., :-4], box_convert(boxes, 'cxcywh', 'xyxy'))

    def refine_proposals(
        self, hidden_states: Tensor, logits: Tensor, boxes_cxcywh: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Add the residuals of each of the L decoder layers to Q proposals.

        Args:
            hidden_states: (L, B, Q, C).
            logits: (B, Q, num_classes).
            boxes_cxcywh: (B, Q, 4).

        Returns:
            (L, B, Q, num_classes) logits, and (L, B, Q, 4) boxes in the format of `boxes_cxcywh`.
        """
        residuals = self.correction(hidden_states).float()
        return logits + residuals[..., :-4], _apply_deltas(boxes_cxcywh, 0.2 * residuals[..., -4:])


def _apply_deltas(boxes_cxcywh: Tensor, deltas: Tensor) -> Tensor:
    centers, sizes = boxes_cxcywh[..., :2], boxes_cxcywh[..., 2:]
    scales = deltas[..., 2:].clamp(-4, 4).exp()
    return torch.cat([centers + 0.25 * sizes * deltas[..., :2], sizes * scales], dim=-1)


def select_topk_with_nms(scores: Tensor, boxes_xyxy: Tensor, count: int, max_iou: float) -> Tensor:
    """Select the highest-scoring boxes, ranking last those that overlap a higher-scoring one.

    One-to-one matching learns slowly from near-duplicate queries (DDQ, Zhang et al., 2023). Unlike
    torchvision's NMS, this is batched and has a static output shape.

    Args:
        scores: (B, N) in [0, 1], or below -1 for boxes that rank after all others.
        boxes_xyxy: (B, N, 4).
        count: The number of boxes to select.
        max_iou: The IoU above which a box is a duplicate.

    Returns:
        (B, min(count, N)) indices.
    """
    scores, top_indices = scores.topk(min(_PRE_NMS_FACTOR * count, scores.shape[1]), dim=1)
    boxes = gather_tokens(boxes_xyxy, top_indices)
    is_duplicate = box_iou(boxes, boxes).triu(diagonal=1).amax(dim=1) > max_iou
    order = (scores - is_duplicate.float()).topk(min(count, scores.shape[1]), dim=1).indices
    return gather_tokens(top_indices, order)


def compute_attention_bias(boxes_xyxy: Tensor, centers_xy: Tensor, strides: Tensor) -> Tensor:
    """Compute a Gaussian prior that focuses each query's cross-attention on its box.

    Args:
        boxes_xyxy: (B, Q, 4) in pixels.
        centers_xy: (B, n, 2) token centers, in pixels.
        strides: (B, n) token strides.

    Returns:
        (B, Q, n) values to add to the attention logits.
    """
    boxes = box_convert(boxes_xyxy, 'xyxy', 'cxcywh')[:, :, None]
    radii = (boxes[..., 2:] + strides[:, None, :, None]) / 2
    squared_distances = ((centers_xy[:, None] - boxes[..., :2]) / radii).square().sum(dim=-1)
    return (-squared_distances).clamp(min=-30)
