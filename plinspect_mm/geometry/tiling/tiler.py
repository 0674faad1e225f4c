"""Split an image into tiles, run a callback on batches of them, and stitch dense maps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, groupby, pairwise
from typing import Any

import numpy as np

from plinspect_mm.geometry.raster import resize_image, scale_size

type Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class Tile:
    """One tile of an image.

    Attributes:
        box_xyxy: The region of the image in the tile, without padding.
        core_xyxy: The pixels that this tile contributes to a dense map. The cores of all tiles
            partition the image.
    """

    box_xyxy: Box
    core_xyxy: Box

    @property
    def size_wh(self) -> tuple[int, int]:
        """The size without padding."""
        left, top, right, bottom = self.box_xyxy
        return right - left, bottom - top

    def crop(self, image: np.ndarray) -> np.ndarray:
        """Return this tile's region of an (H, W, ...) image, as a view."""
        left, top, right, bottom = self.box_xyxy
        return image[top:bottom, left:right]

    def paste(self, tile_map: Any, canvas: Any) -> None:
        """Copy the core of a (..., h, w) array or tensor into the (..., H, W) `canvas`."""
        x, y = self.box_xyxy[:2]
        left, top, right, bottom = self.core_xyxy
        canvas[..., top:bottom, left:right] = tile_map[
            ..., top - y : bottom - y, left - x : right - x
        ]


@dataclass(frozen=True)
class Tiler:
    """A grid of tiles that starts at the top left corner. The defaults are the paper's.

    ONNX metadata stores the field names.

    Attributes:
        size_wh: The tile size in pixels.
        overlap: Number of pixels that adjacent tiles have in common.
        batch_size: Maximum number of tiles per call of the callback.
        pad: Zero-pad the tiles at the right and bottom border to `size_wh`.
        whole_image: Also predict on the whole image, downscaled to one tile. If None, only for a
            detector that predicts boxes without masks.
    """

    size_wh: tuple[int, int] = (960, 540)
    overlap: int = 0
    batch_size: int = 1
    pad: bool = True
    whole_image: bool | None = None

    def __post_init__(self) -> None:
        values = (*self.size_wh, self.overlap, self.batch_size)
        if not all(isinstance(value, int) for value in values):
            raise ValueError(f'Tile size, overlap and batch_size must be integers, got {self}')
        if len(self.size_wh) != 2 or min(self.size_wh) < 1:
            raise ValueError(f'Tile size must be a positive (width, height), got {self.size_wh}')
        if not 0 <= self.overlap < min(self.size_wh):
            raise ValueError(
                f'overlap must be in [0, {min(self.size_wh)}) for tile size {self.size_wh}, '
                f'got {self.overlap}'
            )
        if self.batch_size < 1:
            raise ValueError(f'batch_size must be at least 1, got {self.batch_size}')

    def compute_tiles(self, image_wh: tuple[int, int]) -> list[Tile]:
        """Return the tiles that cover an image of size `image_wh`, in row-major order."""
        columns, rows = map(self._split_axis, image_wh, self.size_wh, strict=True)
        return [
            Tile((left, top, right, bottom), (core_x[0], core_y[0], core_x[1], core_y[1]))
            for top, bottom, core_y in rows
            for left, right, core_x in columns
        ]

    def run[Result](
        self, image: np.ndarray, predict: Callable[[np.ndarray], Sequence[Result]]
    ) -> Iterator[tuple[Tile, Result]]:
        """Call `predict` on batches of tiles.

        Args:
            image: (H, W, C) array.
            predict: Maps an (N, h, w, C) batch to N results.

        Yields:
            Each tile with its result.
        """

        def get_input_size(tile: Tile) -> tuple[int, int]:
            return self.size_wh if self.pad else tile.size_wh

        tiles = sorted(self.compute_tiles((image.shape[1], image.shape[0])), key=get_input_size)
        for size_wh, same_size_tiles in groupby(tiles, get_input_size):
            for batch in batched(same_size_tiles, self.batch_size, strict=False):
                crops = [tile.crop(image) for tile in batch]
                yield from zip(batch, predict(_pad_and_stack(crops, size_wh)), strict=True)

    def run_whole_image[Result](
        self,
        image: np.ndarray,
        predict: Callable[[np.ndarray], Sequence[Result]],
        has_masks: bool = False,
    ) -> Iterator[tuple[Tile, Result]]:
        """Like `run`, for the downscaled image. Yield nothing if that pass is off or redundant."""
        is_enabled = not has_masks if self.whole_image is None else self.whole_image
        if is_enabled and (view_wh := self.compute_view_size((image.shape[1], image.shape[0]))):
            yield from self.run(resize_image(image, view_wh), predict)

    def compute_view_size(self, image_wh: tuple[int, int]) -> tuple[int, int] | None:
        """Return the size of the image downscaled to fit one tile, or None if it already fits."""
        scale = min(self.size_wh[0] / image_wh[0], self.size_wh[1] / image_wh[1])
        return scale_size(image_wh, scale) if scale < 1 else None

    def _split_axis(self, length: int, tile_length: int) -> list[tuple[int, int, tuple[int, int]]]:
        """Return (start, stop, (core start, core stop)) for each tile along one axis."""
        starts = range(0, max(length - self.overlap, 1), tile_length - self.overlap)
        cores = pairwise([0, *(start + self.overlap // 2 for start in starts[1:]), length])
        return [
            (start, min(start + tile_length, length), core)
            for start, core in zip(starts, cores, strict=True)
        ]


def _pad_and_stack(crops: Sequence[np.ndarray], size_wh: tuple[int, int]) -> np.ndarray:
    width, height = size_wh
    if len(crops) == 1 and crops[0].shape[:2] == (height, width):
        return crops[0][None]  # avoids a copy
    batch = np.zeros((len(crops), height, width, *crops[0].shape[2:]), crops[0].dtype)
    for padded, crop in zip(batch, crops, strict=True):
        padded[: crop.shape[0], : crop.shape[1]] = crop
    return batch
