"""Rasterize polygons and resample images.

In annotation coordinates the origin is the corner of the first pixel. In OpenCV's coordinates, or
pixel indices, it is the center of that pixel.
"""

import math
from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

_SUBPIXEL_BITS = 4


def paint_polygon(canvas: np.ndarray, points_xy: np.ndarray) -> None:
    """Set a polygon and its outline to 1 in `canvas`, given (N, 2) fractional pixel indices."""
    fixed_point_xy = np.rint(points_xy * 2**_SUBPIXEL_BITS).astype(np.int32)
    # One polygon per call, because OpenCV leaves a hole where two polygons of one call overlap.
    cv2.fillPoly(canvas, [fixed_point_xy], 1, shift=_SUBPIXEL_BITS)


def fill_polygons(polygons_xy: Iterable[ArrayLike], size_wh: tuple[int, int]) -> np.ndarray:
    """Rasterize polygons with their outlines, so that a wire under 1 px wide stays connected.

    Args:
        polygons_xy: Polygons in annotation coordinates, each of shape (N, 2) or (2N,).
        size_wh: The size of the mask.

    Returns:
        (H, W) uint8 mask that is 1 in the union of the polygons.
    """
    mask = np.zeros(size_wh[::-1], np.uint8)
    for polygon_xy in polygons_xy:
        paint_polygon(mask, np.reshape(polygon_xy, (-1, 2)) - 0.5)
    return mask


def resize_image(image: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
    """Resize an (H, W) or (H, W, C) image, or return it uncopied if it already has `size_wh`.

    Downscaling uses area interpolation, so that thin wires lose contrast but stay connected.
    """
    while _should_halve(image.shape[1::-1], size_wh):
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    if image.shape[1::-1] == size_wh:
        return image
    interpolation = cv2.INTER_AREA if size_wh[0] < image.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(image, size_wh, interpolation=interpolation)


def _should_halve(source_wh: Sequence[int], target_wh: Sequence[int]) -> bool:
    """Return whether to halve first. OpenCV is fastest at 2, and slowest at fractional factors."""
    sides = list(zip(source_wh, target_wh, strict=True))
    return all(source % 2 == 0 and source >= 2 * target for source, target in sides) and any(
        source % target or source // target % 2 == 0 for source, target in sides
    )


def resize_map(dense_map: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
    """Resize a (C, H, W) map: float scores by interpolation, and labels by nearest neighbor."""
    if dense_map.shape[:0:-1] == size_wh:
        return dense_map
    if dense_map.dtype.kind == 'f':
        return np.stack([resize_image(channel, size_wh) for channel in dense_map])
    rows = compute_nearest_indices(dense_map.shape[1], size_wh[1])
    columns = compute_nearest_indices(dense_map.shape[2], size_wh[0])
    return dense_map.take(rows, axis=1).take(columns, axis=2)


def compute_nearest_indices(length: int, new_length: int) -> np.ndarray:
    """Return the (new_length,) source indices of a nearest-neighbor resize along one axis."""
    return ((np.arange(new_length) + 0.5) * (length / new_length)).astype(int)


def compute_working_scale(size_wh: tuple[int, int]) -> float:
    """Return the factor that resizes an image to the wire network's input area of 1920×1080.

    The factor is clamped to [1/3, 2]: a lower one erases thin wires, and a higher one adds no
    information.
    """
    return min(max(math.sqrt(1920 * 1080 / math.prod(size_wh)), 1 / 3), 2.0)


def scale_size(size_wh: tuple[int, int], scale: float) -> tuple[int, int]:
    """Return `size_wh` multiplied by `scale` and rounded, with each side at least 1."""
    return max(round(size_wh[0] * scale), 1), max(round(size_wh[1] * scale), 1)


def compute_fit_scale(size_wh: tuple[int, int], limits: Sequence[int]) -> float:
    """Return the largest factor at which the long and the short side stay within `limits`."""
    return min(max(limits) / max(size_wh), min(limits) / min(size_wh))


def to_opencv_affine(linear: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Convert `linear @ xy + shift` in annotation coordinates to OpenCV's (2, 3) affine matrix."""
    return np.column_stack([linear, shift + linear @ [0.5, 0.5] - 0.5])
