"""Sample (N, 2) polylines, and measure distances to them."""

import numpy as np


def sample_polyline(points_xy: np.ndarray, count: int = 16) -> np.ndarray:
    """Return (count, 2) points at equal distances along a polyline, including both ends."""
    lengths = np.cumulative_sum(np.hypot(*np.diff(points_xy, axis=0).T), include_initial=True)
    positions = np.linspace(0, lengths[-1], count)
    return np.column_stack([np.interp(positions, lengths, values) for values in points_xy.T])


def compute_polyline_distances(samples_xy: np.ndarray, points_xy: np.ndarray) -> np.ndarray:
    """Return the (M,) distances from (M, 2) samples to a polyline."""
    segments, offsets = np.diff(points_xy, axis=0), samples_xy[:, None] - points_xy[:-1]
    fractions = (offsets * segments).sum(-1) / np.maximum((segments**2).sum(-1), 1e-9)
    return np.linalg.norm(offsets - fractions.clip(0, 1)[..., None] * segments, axis=-1).min(1)
