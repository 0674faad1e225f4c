"""The CDGFA steps that both presets share: binarize, group, score, filter and draw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from plinspect_mm.geometry.cdgfa.extent_filter import filter_by_extent
from plinspect_mm.geometry.cdgfa.parallel import group_parallel_components
from plinspect_mm.geometry.cdgfa.settings import FitSettings
from plinspect_mm.geometry.cdgfa.trace import Trace
from plinspect_mm.geometry.cdgfa.tracking import track_wires
from plinspect_mm.geometry.raster import resize_image
from plinspect_mm.structures.power_line import PowerLine

_POLYLINE_TOLERANCE = 0.7  # Douglas-Peucker epsilon, in pixels


@dataclass(frozen=True)
class WireFit:
    """The result of `fit_wires`.

    Attributes:
        mask: (H, W) boolean mask of the accepted wires.
        lines: One polyline per wire, in order of descending score.
    """

    mask: np.ndarray
    lines: list[PowerLine]


def fit_wires(
    scores: np.ndarray,
    preset: str = 'default',
    *,
    output_wh: tuple[int, int] | None = None,
    verify: Callable[[Sequence[np.ndarray]], np.ndarray] | None = None,
    **overrides: Any,
) -> WireFit:
    """Fit one polyline to each wire in a mask or probability map.

    Args:
        scores: (H, W) array. Floats are probabilities. For other dtypes, nonzero means wire.
        preset: `default` or `paper`.
        output_wh: The size of the image, if `scores` was predicted on a resized copy of it. The
            results are at this size. Lines are fitted at the smaller size, which is faster.
        verify: Maps (N, 2) polylines in pixels of `scores` to the probability that each is a wire.
            The odds of a line's score are then multiplied by the odds of that probability.
        overrides: Fields of `FitSettings` that replace the preset's values.

    Returns:
        The polylines and the cleaned mask.

    Raises:
        ValueError: If `scores` is not a non-empty 2D array, or a setting is invalid.
    """
    settings = FitSettings.from_preset(preset, **overrides)
    if scores.ndim != 2 or not scores.size:
        raise ValueError(
            f'scores must be a non-empty array of shape (height, width), got {scores.shape}'
        )
    if scores.dtype.kind != 'f':
        scores = np.ascontiguousarray(scores, bool)
    input_wh = scores.shape[1], scores.shape[0]
    output_wh = output_wh or input_wh
    has_pixel_settings = settings.opening or settings.parallel  # they count pixels of the image
    is_reduced = scores.size < output_wh[0] * output_wh[1] and not has_pixel_settings
    if input_wh != output_wh:
        scores = np.ascontiguousarray(scores, np.float32)
        scores = scores if is_reduced else resize_image(scores, output_wh)
    mask = scores if scores.dtype == bool else np.ascontiguousarray(scores > settings.threshold)
    if settings.opening:
        kernel = np.ones((settings.opening, settings.opening), np.uint8)
        mask = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, kernel).view(bool)

    find_traces = group_parallel_components if settings.parallel else track_wires
    line_by_trace = {
        trace: _convert_to_line(trace, scores) for trace in find_traces(mask, settings)
    }
    if verify and line_by_trace:
        to_input = np.divide(input_wh, scores.shape[::-1])
        probabilities = verify(
            [line.rescale(to_input).points_xy for line in line_by_trace.values()]
        )
        line_by_trace = {
            trace: replace(line, score=_multiply_odds(line.score, float(probability)))
            for (trace, line), probability in zip(line_by_trace.items(), probabilities, strict=True)
        }
    traces = [trace for trace, line in line_by_trace.items() if line.score >= settings.min_score]
    traces = filter_by_extent(traces, mask.shape, settings)
    lines = sorted((line_by_trace[trace] for trace in traces), key=lambda line: -line.score)
    wire_mask = _draw_mask(traces, mask, settings.keep_pixels)
    if not is_reduced:
        return WireFit(wire_mask, lines)
    scale_xy = np.divide(output_wh, scores.shape[::-1])
    lines = [line.rescale(scale_xy) for line in lines]
    return WireFit(_enlarge_mask(wire_mask, scores, settings.threshold, output_wh), lines)


def _multiply_odds(first: float, second: float) -> float:
    """Combine two probabilities, so that a confident one outweighs an uncertain one."""
    product = first * second
    return product / max(product + (1 - first) * (1 - second), 1e-12)


def _enlarge_mask(
    mask: np.ndarray, scores: np.ndarray, threshold: float, size_wh: tuple[int, int]
) -> np.ndarray:
    """Resize a boolean `mask`, with its edges where the interpolated `scores` cross `threshold`."""
    # Levels above 127 are wire. The clamp makes them agree with `mask` in gaps and dropped pixels.
    levels = cv2.addWeighted(scores, 127, scores, 0, 127.5 - 127 * threshold, dtype=cv2.CV_8U)
    wire_levels = mask.view(np.uint8) * np.uint8(255)
    is_changed = ((levels > 127) != mask).view(np.uint8)
    cv2.copyTo(cv2.addWeighted(wire_levels, 0.5, wire_levels, 0, 64), is_changed, levels)
    return resize_image(levels, size_wh) > 127


def _convert_to_line(trace: Trace, scores: np.ndarray) -> PowerLine:
    """Simplify `trace` to a polyline whose score is the mean of `scores` on it, gaps included."""
    along = np.arange(trace.along[0], trace.along[-1] + 0.5)
    score = trace.sample_center_line(scores, along).mean()
    nodes_xy = trace.to_xy(trace.along, trace.across).astype(np.float32)
    points_xy = cv2.approxPolyDP(nodes_xy, _POLYLINE_TOLERANCE, closed=False).reshape(-1, 2)
    points_xy = np.clip(points_xy.astype(float), 0, np.subtract(scores.shape[::-1], 1))
    return PowerLine(points_xy, trace.width, float(score))


def _draw_mask(traces: list[Trace], input_mask: np.ndarray, keep_pixels: bool) -> np.ndarray:
    canvas = np.zeros(input_mask.shape, np.uint8)
    if keep_pixels:
        for trace in traces:
            trace.draw(canvas, width_scale=1.2, margin=1.5)
        canvas &= input_mask.view(np.uint8)
        for trace in traces:
            trace.draw_gaps(canvas)
    else:
        for trace in traces:
            trace.draw(canvas)
    return canvas.view(bool)
