"""All wire scores, from the counts of each image: for the metric, `tune` and `evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plinspect_mm.evaluation.functional.cables import Cables
from plinspect_mm.evaluation.functional.line_scores import (
    LineCounts,
    count_lines,
    summarize_line_counts,
)
from plinspect_mm.evaluation.functional.wire_scores import (
    PackedWires,
    PixelCounts,
    compute_scores,
    count_packed_pixels,
    summarize_counts,
)
from plinspect_mm.structures.power_line import PowerLine

WIRE_PREFIX = 'wire'


@dataclass(frozen=True)  # MMEngine would turn a named tuple into a plain one
class WireCounts:
    """The counts of one image. `lines` is None if the prediction is only a mask."""

    pixels: PixelCounts
    lines: LineCounts | None


def count_wires(
    mask: np.ndarray, lines: Sequence[PowerLine] | None, cables: Cables, tolerance: float = 4.0
) -> WireCounts:
    """Compare a predicted (H, W) mask, and its fitted lines if there are any, with `cables`."""
    pixel_counts = count_packed_pixels(PackedWires.from_mask(mask), cables.packed, tolerance)
    if lines is None:
        return WireCounts(pixel_counts, None)
    return WireCounts(pixel_counts, count_lines(lines, cables.pixels_xy, cables.mask, tolerance))


def summarize_wire_counts(images: Sequence[WireCounts]) -> dict[str, float]:
    """Return the scores of `PowerLineMetric`, without their prefix."""
    scores = summarize_counts([image.pixels for image in images])
    line_counts = [image.lines for image in images if image.lines is not None]
    return scores | summarize_line_counts(line_counts) if line_counts else scores


def resample_wire_scores(
    images: Sequence[WireCounts], weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Return (S,) values of each score of `summarize_wire_counts`.

    Args:
        weights: (S, len(images)) integers: how often each resample holds each image.
    """
    per_image = [compute_scores(image.pixels) for image in images]
    pixel_totals = weights @ np.array([image.pixels for image in images])
    line_totals = weights @ np.array([image.lines or LineCounts(0, 0, 0, 0) for image in images])
    pooled = [compute_scores(PixelCounts(*total)) for total in pixel_totals.tolist()]
    samples = {}
    for name in per_image[0]:
        samples[name] = weights @ [scores[name] for scores in per_image] / weights.sum(1)
        samples[f'pooled_{name}'] = np.array([scores[name] for scores in pooled])
    if any(image.lines for image in images):
        line_scores = [summarize_line_counts([total]) for total in line_totals.tolist()]
        samples |= {name: np.array([x[name] for x in line_scores]) for name in line_scores[0]}
    return samples
