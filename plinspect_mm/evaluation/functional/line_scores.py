"""Score fitted lines as objects: line precision, cable recall and their F1."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plinspect_mm.geometry.polylines import sample_polyline
from plinspect_mm.geometry.raster import fill_polygons
from plinspect_mm.structures.power_line import PowerLine

_REFERENCE_DIAGONAL = math.hypot(1920, 1080)
_MIN_CABLE_LENGTH = 120
_SAMPLE_COUNT = 400


class LineCounts(NamedTuple):
    """Objects of one image, or the sum over several."""

    lines: int
    correct_lines: int
    cables: int
    recalled_cables: int


def count_lines(
    lines: Sequence[PowerLine],
    cables_xy: Sequence[np.ndarray],
    gt_mask: np.ndarray,
    tolerance: float = 4.0,
) -> LineCounts:
    """Match the lines of one image with its annotated cables.

    A line is correct if half of its length is within `tolerance` of a cable. A cable is recalled
    if half of its pixels are that near a line drawn at its width. Only cables whose box has a
    diagonal of 120 px or more are counted. Both lengths are at 1920×1080, and scale with the image.
    Each fraction is estimated from 400 evenly spaced samples.

    Args:
        cables_xy: The (N, 2) pixels of each cable.
        gt_mask: (H, W), the union of the cables.
    """
    scale = math.hypot(*gt_mask.shape) / _REFERENCE_DIAGONAL
    offsets = _list_offsets(min(tolerance * scale, max(gt_mask.shape)))
    fractions = np.linspace(0, 1, _SAMPLE_COUNT)
    correct_count = 0
    for line in lines:
        samples_xy = np.rint(sample_polyline(line.points_xy, _SAMPLE_COUNT)).astype(int)
        correct_count += _is_half_near(samples_xy, gt_mask, offsets)

    size_wh = gt_mask.shape[1], gt_mask.shape[0]
    line_mask = fill_polygons([line.compute_outline() for line in lines], size_wh)
    is_recalled = [
        _is_half_near(pixels_xy[(fractions * (len(pixels_xy) - 1)).astype(int)], line_mask, offsets)
        for pixels_xy in cables_xy
        if len(pixels_xy) and math.hypot(*map(np.ptp, pixels_xy.T)) >= _MIN_CABLE_LENGTH * scale
    ]
    return LineCounts(len(lines), correct_count, len(is_recalled), sum(is_recalled))


def _is_half_near(points_xy: np.ndarray, mask: np.ndarray, offsets: np.ndarray) -> bool:
    """Return whether half of the (N, 2) points reach a pixel of `mask` by one of `offsets`."""
    height, width = mask.shape
    unmatched_xy = points_xy
    for group in np.split(offsets, [1, 21]):  # the shortest offsets usually suffice
        x, y = unmatched_xy.T[..., None] + group.T[:, None]
        is_near = mask[y.clip(0, height - 1), x.clip(0, width - 1)].any(axis=1)
        unmatched_xy = unmatched_xy[~is_near]
        if 2 * len(unmatched_xy) <= len(points_xy):
            return True
    return False


def _list_offsets(tolerance: float) -> np.ndarray:
    """Return the (N, 2) integer offsets of length at most `tolerance`, shortest first."""
    radius = math.floor(tolerance)
    offsets = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1).T
    distances = np.hypot(*offsets.T)
    return offsets[distances.argsort()[: np.count_nonzero(distances <= tolerance)]]


def summarize_line_counts(per_image: Sequence[LineCounts]) -> dict[str, float]:
    """Return `line_precision`, `cable_recall` and `line_F1` over all images, in percent.

    A ratio of 0/0 is 100 if there is neither a line nor a cable, and 0 otherwise.
    """
    total = LineCounts(*map(sum, zip(*per_image, strict=True)))
    if not total.lines and not total.cables:
        return dict.fromkeys(('line_precision', 'cable_recall', 'line_F1'), 100.0)
    precision = 100 * total.correct_lines / max(total.lines, 1)
    recall = 100 * total.recalled_cables / max(total.cables, 1)
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
    return {'line_precision': precision, 'cable_recall': recall, 'line_F1': f1}
