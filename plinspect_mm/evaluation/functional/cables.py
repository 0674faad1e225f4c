"""The annotated cables of one image, as a mask and as pixels per cable."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain

import cv2
import numpy as np
from numpy.typing import ArrayLike

from plinspect_mm.evaluation.functional.wire_scores import PackedWires
from plinspect_mm.geometry.raster import fill_polygons, paint_polygon

type Polygons = Sequence[ArrayLike]  # the parts of one cable, each (N, 2) or (2N,)


class Cables:
    """The ground truth of one image. Only line scores need it split into cables.

    Args:
        mask: (H, W) booleans, the union of the cables.
        find_pixels: Returns `pixels_xy`. By default each connected region is a cable.
    """

    def __init__(
        self, mask: np.ndarray, find_pixels: Callable[[], list[np.ndarray]] | None = None
    ) -> None:
        self.mask, self._find_pixels = mask, find_pixels

    @cached_property
    def packed(self) -> PackedWires:
        return PackedWires.from_mask(self.mask)

    @cached_property
    def pixels_xy(self) -> list[np.ndarray]:
        """The (N, 2) pixels of each cable, in row-major order."""
        if self._find_pixels:
            return self._find_pixels()
        _, regions = cv2.connectedComponents(self.mask.view(np.uint8))
        pixels_xy = find_mask_pixels(self.mask)
        labels = regions[pixels_xy[:, 1], pixels_xy[:, 0]]
        return np.split(pixels_xy[labels.argsort(stable=True)], np.bincount(labels).cumsum()[1:-1])


def rasterize_cables(
    size_wh: tuple[int, int], polygons: Sequence[Polygons], pixels_xy: Sequence[np.ndarray] = ()
) -> Cables:
    """Return the cables that are given as `polygons`, and those given as (N, 2) `pixels_xy`."""
    mask = fill_polygons(chain.from_iterable(polygons), size_wh).view(bool)
    for x, y in map(np.transpose, pixels_xy):
        mask[y, x] = True
    return Cables(mask, lambda: [*_find_polygon_pixels(polygons, mask), *pixels_xy])


def find_mask_pixels(mask: np.ndarray) -> np.ndarray:
    """Return the (N, 2) x and y of the nonzero pixels of an (H, W) mask."""
    return _unravel_pixels(np.flatnonzero(mask.astype(bool, copy=False)), mask.shape[1])


def _unravel_pixels(indices: np.ndarray, width: int) -> np.ndarray:
    rows = indices // width
    return np.column_stack([indices - rows * width, rows])


def _find_polygon_pixels(cables: Sequence[Polygons], union: np.ndarray) -> list[np.ndarray]:
    """Paint the cables in turn on one canvas. Only the words that `union` touches are read."""
    word_indices = np.flatnonzero(np.packbits(union) != 0)
    words = np.zeros(-(-union.size // 8), np.uint64)
    canvas = words.view(np.uint8)[: union.size].reshape(union.shape)
    cables_xy = []
    for polygons in cables:
        for polygon in polygons:
            paint_polygon(canvas, np.reshape(polygon, (-1, 2)) - 0.5)
        painted_indices = word_indices[words.take(word_indices) != 0]
        positions = np.flatnonzero(words.take(painted_indices).view(bool))
        words[painted_indices] = 0
        indices = painted_indices[positions >> 3] * 8 + (positions & 7)
        cables_xy.append(_unravel_pixels(indices, union.shape[1]))
    return cables_xy
