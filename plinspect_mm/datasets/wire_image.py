"""A decoded training image of the wire network, held in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from plinspect_mm.geometry.raster import (
    compute_working_scale,
    fill_polygons,
    resize_image,
    scale_size,
)
from plinspect_mm.synthetic.camera import compute_channel_cdfs
from plinspect_mm.utils.image_io import add_path_to_errors, read_image

_MAX_WIRE_POINTS = 2000


@dataclass(frozen=True)
class WireImage:
    """An image, reduced to the working scale if it is larger, with its wire polygons."""

    path: Path
    pixels: np.ndarray  # (H, W, 3) BGR
    polygons_xy: list[np.ndarray]
    source_area: int  # pixels of the file
    to_working_scale: float  # the factor from `pixels` to the working scale
    wire_points_xy: np.ndarray  # (N, 2) points on the outlines of the wires
    channel_cdfs: np.ndarray  # (3, 256)

    @classmethod
    def load(cls, path: Path, polygons: Sequence[Sequence[float]] = ()) -> Self:
        """Decode `path`. Each polygon is a flat list of x and y in pixels of the file."""
        with add_path_to_errors(path):
            source = read_image(path)
        source_wh = source.shape[1], source.shape[0]
        working_scale = compute_working_scale(source_wh)
        stored_scale = min(working_scale, 1)
        size_wh = scale_size(source_wh, stored_scale)
        pixels = resize_image(source, size_wh)
        polygons_xy = [np.reshape(polygon, (-1, 2)) * stored_scale for polygon in polygons]

        # Outline pixels, so that thin and thick wires are sampled equally often.
        mask = fill_polygons(polygons_xy, size_wh)
        y, x = np.divmod(np.flatnonzero(mask > cv2.erode(mask, np.ones((3, 3)))), size_wh[0])
        stride = len(x) // _MAX_WIRE_POINTS + 1
        return cls(
            path,
            pixels,
            polygons_xy,
            source_wh[0] * source_wh[1],
            working_scale / stored_scale,
            np.column_stack([x[::stride], y[::stride]]),
            compute_channel_cdfs(pixels),
        )

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]
