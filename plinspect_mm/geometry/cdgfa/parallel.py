"""Steps 2 to 4 of the paper's CDGFA: label components, filter by direction, group by offset.

There are two deviations. Lines are fitted by total least squares and compared by angle, because
y = ax + b (equation 2) cannot represent vertical wires. Offsets are signed, because an unsigned
distance would merge wires on opposite sides of the largest component.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from plinspect_mm.geometry.cdgfa.settings import FitSettings
from plinspect_mm.geometry.cdgfa.trace import Trace


@dataclass(frozen=True)
class _Segment:
    """A line segment and the (N, 2) pixels that it was fitted to."""

    pixels_xy: np.ndarray
    center_xy: np.ndarray
    direction_xy: np.ndarray
    length: float


def group_parallel_components(mask: np.ndarray, settings: FitSettings) -> list[Trace]:
    """Return a straight trace for each group of collinear components in an (H, W) boolean mask."""
    from scipy import ndimage  # slow to import, and the default preset does not need it

    _, labels = cv2.connectedComponents(mask.view(np.uint8))
    segments = [
        _fit_segment(np.column_stack([x, y]).astype(np.float32))
        for y, x in ndimage.value_indices(labels, ignore_value=0).values()
        if len(x) >= max(settings.min_area, 2)
    ]
    if not segments:
        return []
    largest = max(segments, key=lambda segment: len(segment.pixels_xy))
    min_cosine = np.cos(np.radians(settings.max_angle)) - 1e-6
    segments = [
        segment
        for segment in segments
        if abs(segment.direction_xy @ largest.direction_xy) >= min_cosine
    ]

    normal_xy = largest.direction_xy[::-1] * [-1, 1]
    offsets = np.array(
        [(segment.center_xy - largest.center_xy) @ normal_xy for segment in segments]
    )
    order = np.argsort(offsets)
    min_separation = settings.group_distance * _compute_mean_width(segments)
    groups = np.split(order, np.flatnonzero(np.diff(offsets[order]) >= min_separation) + 1)
    return [_fit_trace([segments[index] for index in group]) for group in groups]


def _fit_segment(pixels_xy: np.ndarray) -> _Segment:
    dx, dy, x, y = cv2.fitLine(pixels_xy, cv2.DIST_L2, 0, 0.01, 0.01).ravel().tolist()
    length = float(np.ptp(pixels_xy @ [dx, dy])) + 1
    return _Segment(pixels_xy, np.array([x, y]), np.array([dx, dy]), length)


def _compute_mean_width(segments: list[_Segment]) -> float:
    area = sum(len(segment.pixels_xy) for segment in segments)
    return area / sum(segment.length for segment in segments)


def _fit_trace(segments: list[_Segment]) -> Trace:
    """Fit one straight trace to the pixels of all `segments`."""
    merged = _fit_segment(np.vstack([segment.pixels_xy for segment in segments]))
    axis = int(abs(merged.direction_xy[1]) > abs(merged.direction_xy[0]))
    slope = merged.direction_xy[1 - axis] / merged.direction_xy[axis]
    positions = merged.pixels_xy[:, axis]
    along = np.array([positions.min(), positions.max()], float)
    across = merged.center_xy[1 - axis] + slope * (along - merged.center_xy[axis])
    span = np.full(2, _compute_mean_width(segments) * np.hypot(1, slope))
    return Trace(bool(axis), along, across, span, gap_indices=np.zeros(1, np.intp))
