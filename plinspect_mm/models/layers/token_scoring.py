"""Token scoring and selection (eq. 8 to 11), and the scorers' losses."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_INVERSE_GOLDEN_RATIO = 0.6180339887


class PruningResult(NamedTuple):
    """One pruning stage, over the n tokens that were its input.

    Attributes:
        token_indices: (B, n) indices of those tokens in the full sequence.
        logits: (B, n) outputs of the scorer.
        candidate_mask: (B, n), true unless a token is padding or was already dropped.
        keep_mask: (B, n), true for the tokens that this stage keeps.
        keep_indices: (B, max_keep) indices into the n tokens: the kept ones in ascending order,
            then dropped ones as padding.
        distillation_loss: Of the last stage, if the encoder trains with distillation.
    """

    token_indices: Tensor
    logits: Tensor
    candidate_mask: Tensor
    keep_mask: Tensor
    keep_indices: Tensor
    distillation_loss: Tensor | None = None

    def get_kept_tokens(self) -> tuple[Tensor, Tensor]:
        """Return (B, max_keep) indices in the full sequence, and a mask of the kept ones."""
        indices = self.keep_indices
        return gather_tokens(self.token_indices, indices), gather_tokens(self.keep_mask, indices)


class TokenSequence(NamedTuple):
    """The input of an encoder layer: n of the N tokens.

    Attributes:
        tokens: (B, n, C).
        positions: (B, n, C) positional encodings.
        keep: (B, n), 1 for a token to update and 0 for one to leave unchanged.
        token_indices: (B, n) indices of the tokens in `memory`.
        memory: (B, N, C), which holds the last values of the other tokens.
    """

    tokens: Tensor
    positions: Tensor
    keep: Tensor
    token_indices: Tensor
    memory: Tensor


class TokenScorer(nn.Module):
    """Predicts a logit per token, whose sigmoid is eq. 11's softmax over "keep" and "drop"."""

    def __init__(self, channels: int, hidden_channels: int = 64) -> None:
        super().__init__()
        self.local = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, hidden_channels), nn.GELU()
        )
        # One linear layer over [local, global], split so that the global half runs once per image.
        self.from_local = nn.Linear(hidden_channels, hidden_channels)
        self.from_global = nn.Linear(hidden_channels, hidden_channels, bias=False)
        self.logit = nn.Linear(hidden_channels, 1)
        self.reset_logit()

    def reset_logit(self) -> None:
        """Give every token the logit 0, so that the selection is a uniform sample."""
        nn.init.zeros_(self.logit.weight)
        nn.init.zeros_(self.logit.bias)

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """Return (B, N) logits of (B, N, C) tokens. The global feature pools over `mask` (B, N)."""
        local = self.local(tokens)
        pooling_weights = mask.float() / mask.float().sum(dim=1, keepdim=True).clamp(min=1)
        pooled = (local * pooling_weights[..., None]).sum(dim=1, keepdim=True).to(local.dtype)
        hidden = F.gelu(self.from_local(local) + self.from_global(pooled))
        return self.logit(hidden)[..., 0].float()


def get_deterministic_noise(valid: Tensor) -> Tensor:
    """Return (B, N) low-discrepancy noise in [0, 1), whose top values sample an image uniformly.

    It is indexed by rank within the (B, N) `valid` mask, so that padding does not change it.
    """
    return (valid.cumsum(dim=1) * _INVERSE_GOLDEN_RATIO).frac()


def break_ties(scores: Tensor, noise: Tensor) -> Tensor:
    """Perturb `scores` by a negligible multiple of `noise`, so that top-k is deterministic."""
    return scores + 1e-5 * noise


def compute_budget(valid: Tensor, keep_ratio: float) -> tuple[Tensor, int]:
    """Return the `num_keep` and `max_keep` of `select_top_tokens`, for a (B, N) `valid` mask.

    The ratio is relative to each image's valid tokens, so that the batch does not affect it.
    """
    num_keep = (keep_ratio * valid.sum(dim=1)).round().clamp(min=1)
    return num_keep, math.ceil(keep_ratio * valid.shape[1])


def select_top_tokens(
    scores: Tensor, candidate_mask: Tensor, num_keep: Tensor, max_keep: int
) -> tuple[Tensor, Tensor]:
    """Select the highest-scoring candidates of each image.

    Args:
        scores: (B, N).
        candidate_mask: (B, N), true for the tokens that may be selected.
        num_keep: (B,) the number to select in each image.
        max_keep: An upper bound of `num_keep`, which keeps shapes static for export.

    Returns:
        The `keep_mask` and `keep_indices` of a `PruningResult`.
    """
    top_indices = scores.masked_fill(~candidate_mask, -torch.inf).topk(max_keep, dim=1).indices
    in_budget = torch.arange(max_keep, device=scores.device) < num_keep[:, None]
    keep_mask = torch.zeros_like(candidate_mask).scatter(1, top_indices, in_budget) & candidate_mask
    sort_keys = keep_mask * keep_mask.shape[1] - get_token_indices(keep_mask)
    return keep_mask, sort_keys.topk(max_keep, dim=1).indices


def get_token_indices(mask: Tensor) -> Tensor:
    """Return the (B, N) index of each token of a (B, N) `mask`."""
    return torch.arange(mask.shape[1], device=mask.device).expand_as(mask)


def gather_tokens(values: Tensor, indices: Tensor) -> Tensor:
    """Return the (B, n, ...) rows of `values` (B, N, ...) at `indices` (B, n)."""
    return values[torch.arange(len(values), device=values.device)[:, None], indices]


def scatter_tokens(values: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
    """Return a copy of `values` (B, N, C) with `rows` (B, n, C) written at `indices` (B, n)."""
    return values.scatter(1, indices[..., None].expand_as(rows), rows.to(values.dtype))


def compute_keep_ratio_loss(result: PruningResult) -> Tensor:
    """Return DynamicViT's loss: the squared error of the mean keep probability, to the budget."""
    expected_counts = (result.logits.sigmoid() * result.candidate_mask).sum(dim=1)
    errors = expected_counts - result.keep_mask.sum(dim=1)
    return (errors / result.candidate_mask.sum(dim=1).clamp(min=1)).square().mean()


def compute_foreground_loss(result: PruningResult, foreground_mask: Tensor) -> Tensor:
    """Return the class-balanced cross-entropy of the logits with the (B, N) `foreground_mask`."""
    targets = gather_tokens(foreground_mask, result.token_indices)
    losses = F.binary_cross_entropy_with_logits(result.logits, targets.float(), reduction='none')
    positives, negatives = targets & result.candidate_mask, ~targets & result.candidate_mask
    return _compute_masked_mean(losses, positives) + _compute_masked_mean(losses, negatives)


def compute_distillation_loss(result: PruningResult, tokens: Tensor, targets: Tensor) -> Tensor:
    """Return DynamicViT's token loss: the mean squared error of the kept (B, N, C) `tokens`."""
    errors = (tokens.float() - targets).square().mean(dim=-1)
    return _compute_masked_mean(gather_tokens(errors, result.token_indices), result.keep_mask)


def _compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)
