"""A wire as a sequence of cross-sections, in scan coordinates.

Steep wires are scanned by rows and the others by columns, so that a wire's position is always a
function of the scan line. All CDGFA modules use these coordinates:

- `along`: the index of the scan line (y if steep, otherwise x).
- `across`: the position of the wire's center within the scan line.
- `span`: the number of pixels that the wire covers in the scan line.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plinspect_mm.geometry.raster import paint_polygon


@dataclass(frozen=True, eq=False)
class Trace:
    """One wire as N cross-sections, sorted by `along`.

    Attributes:
        is_steep: Whether the scan lines are rows.
        along: (N,) scan line of each cross-section.
        across: (N,) center of each cross-section.
        span: (N,) extent of each cross-section.
        gap_indices: Index of the last cross-section before each bridged gap.
    """

    is_steep: bool
    along: np.ndarray
    across: np.ndarray
    span: np.ndarray
    gap_indices: np.ndarray

    @cached_property
    def length(self) -> float:
        """The length of the center line in pixels, gaps included."""
        return float(np.hypot(np.diff(self.along), np.diff(self.across)).sum())

    @property
    def width(self) -> float:
        """The mean width perpendicular to the wire: its area divided by its length."""
        return float(np.trapezoid(self.span, self.along)) / self.length

    def to_xy(self, along: np.ndarray, across: np.ndarray) -> np.ndarray:
        """Convert (M,) scan coordinates to (M, 2) image coordinates."""
        return np.column_stack([across, along] if self.is_steep else [along, across])

    def sample_center_line(self, image: np.ndarray, along: np.ndarray) -> np.ndarray:
        """Return the values of an (H, W) `image` on the center line, at the scan lines `along`."""
        across = np.interp(along, self.along, self.across)
        return sample_nearest(image, self.is_steep, along, across)

    def draw(self, canvas: np.ndarray, *, width_scale: float = 1.0, margin: float = 0.0) -> None:
        """Set the wire's pixels in `canvas` to 1, with `margin` extra pixels on each side."""
        paint_polygon(canvas, self._compute_outline(width_scale, margin))

    def draw_gaps(self, canvas: np.ndarray) -> None:
        """Set the pixels of the bridged gaps in `canvas` to 1."""
        outline_xy = self._compute_outline(1.0, 0.0)
        corner_indices = self.gap_indices[:, None] * [1, 1, -1, -1] + [0, 1, -2, -1]
        for corners_xy in outline_xy[corner_indices]:
            paint_polygon(canvas, corners_xy)

    def _compute_outline(self, width_scale: float, margin: float) -> np.ndarray:
        """Return the (2N, 2) outline: one edge, followed by the other in reverse order."""
        half_span = np.maximum(self.span * width_scale - 1, 0) / 2 + margin
        return self.to_xy(
            np.concatenate([self.along, self.along[::-1]]),
            np.concatenate([self.across - half_span, (self.across + half_span)[::-1]]),
        )


def sample_nearest(
    image: np.ndarray, is_steep: bool, along: np.ndarray, across: np.ndarray
) -> np.ndarray:
    """Return the pixels of an (H, W) `image` nearest to scan coordinates, clamped to its bounds."""
    scan = image if is_steep else image.T
    rows = (along + 0.5).clip(0, scan.shape[0] - 1).astype(np.intp)
    columns = (across + 0.5).clip(0, scan.shape[1] - 1).astype(np.intp)
    return scan[rows, columns]
