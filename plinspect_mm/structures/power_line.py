"""A power line as a polyline with a width."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from plinspect_mm.structures import rle


@dataclass(frozen=True)
class PowerLine:
    """One wire.

    Attributes:
        points_xy: (N, 2) center line in pixel indices.
        width: Mean width in pixels.
        score: Confidence in [0, 1].
    """

    points_xy: np.ndarray
    width: float
    score: float

    def rescale(self, scale_xy: np.ndarray) -> PowerLine:
        """Return this line in its image resized by the (2,) factors `scale_xy`."""
        points_xy = (self.points_xy + 0.5) * scale_xy - 0.5
        return PowerLine(points_xy, self.width * float(scale_xy.mean()), self.score)

    def compute_outline(self) -> np.ndarray:
        """Return the (2N, 2) xy outline in annotation coordinates (origin at the pixel corner)."""
        directions = np.diff(self.points_xy, axis=0)
        directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-9)
        inner_tangents = (directions[:-1] + directions[1:]) / 2
        tangents = np.vstack([directions[:1], inner_tangents, directions[-1:]])
        offsets = tangents[:, ::-1] * [-0.5, 0.5] * self.width
        return np.vstack([self.points_xy + offsets, (self.points_xy - offsets)[::-1]]) + 0.5


def draw_lines(lines: Iterable[PowerLine], size_wh: tuple[int, int]) -> np.ndarray:
    """Return the (H, W) boolean mask of `lines`, each rasterized at its width."""
    masks = [rle.encode_polygon(line.compute_outline(), size_wh) for line in lines]
    return np.ascontiguousarray(rle.decode(rle.union(masks, size_wh)))
