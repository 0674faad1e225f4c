"""The Dice loss of the wire network."""

from torch import Tensor


def compute_dice_loss(logits: Tensor, targets: Tensor, smoothing: float = 100.0) -> Tensor:
    """Average the Dice loss of the whole batch with the mean Dice loss of its samples.

    The pooled term has low variance and penalizes false positives in empty samples. The per-sample
    term gives thin wires the same weight as thick ones.

    Args:
        logits: (B, 1, H, W).
        targets: (B, 1, H, W) coverage in [0, 1].
        smoothing: Pixels added to the numerator and the denominator.

    Returns:
        A scalar in [0, 1].
    """
    scores, targets = logits.float().sigmoid().flatten(1), targets.flatten(1)
    intersections, totals = (scores * targets).sum(1), (scores + targets).sum(1)
    per_sample = (2 * intersections + smoothing) / (totals + smoothing)
    pooled = (2 * intersections.sum() + smoothing) / (totals.sum() + smoothing)
    return 1 - (per_sample.mean() + pooled) / 2
