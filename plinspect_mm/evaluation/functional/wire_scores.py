"""Score a wire mask by pixels: the paper's eqs. 5 to 9, IoU, and center-line scores.

A ratio of 0/0 is perfect when both masks are empty, and the worst value otherwise: an empty
prediction for an image with wires has a precision of 0.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from plinspect_mm.evaluation.functional.center_lines import thin_mask
from plinspect_mm.evaluation.functional.packed_masks import count_matches, count_set_bits, pack_mask


class PixelCounts(NamedTuple):
    """Pixels of one image, or the sum over several."""

    true_positive: int
    false_positive: int
    false_negative: int
    true_negative: int
    predicted_center: int
    predicted_center_matched: int
    gt_center: int
    gt_center_matched: int


class PackedWires(NamedTuple):
    """A mask of shape `shape_hw` and its center lines, both as from `pack_mask`."""

    shape_hw: tuple[int, ...]
    pixels: np.ndarray
    center_lines: np.ndarray

    @classmethod
    def from_mask(cls, mask: np.ndarray) -> Self:
        """Pack and thin the nonzero pixels of an (H, W) mask."""
        pixels = pack_mask(mask != 0 if mask.dtype.kind == 'f' else mask)
        return cls(mask.shape, pixels, thin_mask(pixels))


def count_pixels(predicted: np.ndarray, gt_mask: np.ndarray, tolerance: float = 4.0) -> PixelCounts:
    """Compare two (H, W) masks. Center-line pixels match within `tolerance` pixels."""
    packed, gt_packed = map(PackedWires.from_mask, (predicted, gt_mask))
    return count_packed_pixels(packed, gt_packed, tolerance)


def count_packed_pixels(predicted: PackedWires, gt: PackedWires, tolerance: float) -> PixelCounts:
    """`count_pixels`, for a ground truth that is packed once and compared several times."""
    if predicted.shape_hw != gt.shape_hw:
        raise ValueError(f'Expected a prediction of shape {gt.shape_hw}, got {predicted.shape_hw}')
    true_positives = count_set_bits(predicted.pixels & gt.pixels)
    false_positives = count_set_bits(predicted.pixels) - true_positives
    false_negatives = count_set_bits(gt.pixels) - true_positives
    return PixelCounts(
        true_positives,
        false_positives,
        false_negatives,
        math.prod(gt.shape_hw) - true_positives - false_positives - false_negatives,
        count_set_bits(predicted.center_lines),
        count_matches(predicted.center_lines, gt.center_lines, tolerance),
        count_set_bits(gt.center_lines),
        count_matches(gt.center_lines, predicted.center_lines, tolerance),
    )


def compute_scores(counts: PixelCounts) -> dict[str, float]:
    """Return every score, in percent."""
    tp, fp, fn, tn, predicted, predicted_matched, gt, gt_matched = counts

    def to_percent(count: int, total: int) -> float:
        return 100 * count / total if total else 100.0 * (tp + fp + fn == 0)

    precision = to_percent(tp, tp + fp)
    return {
        'DSC': to_percent(2 * tp, 2 * tp + fp + fn),
        'TPR': to_percent(tp, tp + fn),
        'FDR': 100 - precision,
        'precision': precision,
        'accuracy': to_percent(tp + tn, tp + fp + fn + tn),
        'IoU': to_percent(tp, tp + fp + fn),
        'correctness': to_percent(predicted_matched, predicted),
        'completeness': to_percent(gt_matched, gt),
        'quality': to_percent(predicted_matched, predicted + gt - gt_matched),
    }


def summarize_counts(images: Sequence[PixelCounts]) -> dict[str, float]:
    """Return each score's mean over images, and as `pooled_*` the score of all their pixels."""
    per_image = [compute_scores(counts) for counts in images]
    pooled = compute_scores(PixelCounts(*map(sum, zip(*images, strict=True))))
    means = {name: float(np.mean([scores[name] for scores in per_image])) for name in pooled}
    return means | {f'pooled_{name}': value for name, value in pooled.items()}
