"""Resample the surroundings of a line to a fixed-size strip, for a classifier of whole lines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from plinspect_mm.geometry.polylines import sample_polyline

STRIP_SIZE = 96
STRIP_SHAPE = (STRIP_SIZE, STRIP_SIZE, 3)
END_COLUMNS = STRIP_SIZE // 8  # on each side, beyond the end of the line
_SAMPLES_PER_COLUMN = 4
_REMAP_SIDE_LIMIT = 32_000  # OpenCV's `remap` indexes with int16
_ROWS = np.linspace(-1, 1, STRIP_SIZE, dtype=np.float32)
_ROW_OFFSETS = 40 * (_ROWS + _ROWS**3)  # in pixels: dense at the line, and 80 at the edges


def extract_strip(image: np.ndarray, points_xy: np.ndarray, scale: float = 1.0) -> np.ndarray:
    """Return the (96, 96, 3) strip whose middle rows follow a polyline, whatever its length.

    Columns average along the line. That strengthens a faint wire and any edge parallel to it, such
    as a curb's, and blurs the background that a wire crosses. Outside `image` the strip is black.

    Args:
        image: (H, W, 3) uint8.
        points_xy: (N, 2) pixel indices.
        scale: Multiplies the distance between rows.
    """
    end_count = END_COLUMNS * _SAMPLES_PER_COLUMN
    centers_xy = sample_polyline(points_xy, STRIP_SIZE * _SAMPLES_PER_COLUMN - 2 * end_count)
    # An odd reflection continues the line through each end.
    centers_xy = np.pad(centers_xy, ((end_count,) * 2, (0, 0)), 'reflect', reflect_type='odd')
    chord_x, chord_y = points_xy[-1] - points_xy[0]
    angle = np.arctan2(chord_y, chord_x)
    map_x, map_y = (
        np.add.outer(_ROW_OFFSETS * float(scale * normal), centers.astype(np.float32))
        for normal, centers in zip((-np.sin(angle), np.cos(angle)), centers_xy.T, strict=True)
    )
    step_y, step_x = (side // _REMAP_SIDE_LIMIT + 1 for side in image.shape[:2])
    samples = cv2.remap(image[::step_y, ::step_x], map_x / step_x, map_y / step_y, cv2.INTER_LINEAR)
    return cv2.resize(samples, STRIP_SHAPE[:2], interpolation=cv2.INTER_AREA)


@dataclass(frozen=True)
class LineVerifier:
    """Maps (N, 2) polylines in `image` to the probability that each is a wire.

    Attributes:
        image: The (H, W, 3) uint8 BGR input of the wire network.
        classify: Maps (N, 96, 96, 3) strips to (N,) probabilities.
    """

    image: np.ndarray
    classify: Callable[[np.ndarray], np.ndarray]

    def __call__(self, polylines_xy: Sequence[np.ndarray]) -> np.ndarray:
        return self.classify(np.stack([extract_strip(self.image, xy) for xy in polylines_xy]))
