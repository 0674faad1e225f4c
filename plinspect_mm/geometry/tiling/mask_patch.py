"""An instance mask stored as its run-length encoded bounding-box crop."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from plinspect_mm.geometry.raster import compute_nearest_indices
from plinspect_mm.geometry.tiling.tiler import Box
from plinspect_mm.structures import rle


@dataclass(frozen=True)
class MaskPatch:
    """A mask's bounding box in image coordinates, and the encoded pixels inside that box."""

    box_xyxy: Box
    encoded_crop: rle.Rle

    @classmethod
    def from_mask(cls, mask: np.ndarray, origin_xy: tuple[int, int]) -> Self | None:
        """Crop an (h, w) mask whose first pixel is at `origin_xy`. Return None if it is empty."""
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask, bool).view(np.uint8))
        if not width:
            return None
        left, top = x + origin_xy[0], y + origin_xy[1]
        encoded_crop = rle.encode(mask[y : y + height, x : x + width])
        return cls((left, top, left + width, top + height), encoded_crop)

    def to_image_rle(self, image_wh: tuple[int, int], output_wh: tuple[int, int]) -> rle.Rle:
        """Return the RLE of the full-image mask resized to `output_wh`, without allocating it."""
        crop = rle.decode(self.encoded_crop)
        origin_xy = []
        for axis in (0, 1):
            source_indices = compute_nearest_indices(image_wh[axis], output_wh[axis])
            start, stop = source_indices.searchsorted(self.box_xyxy[axis::2])
            origin_xy.append(start)
            if image_wh != output_wh:
                crop = crop.take(source_indices[start:stop] - self.box_xyxy[axis], axis=1 - axis)
        is_edge = np.diff(crop.T, axis=1, prepend=False, append=False)
        x, y = np.divmod(np.flatnonzero(is_edge), is_edge.shape[1])
        edges = (x + origin_xy[0]) * output_wh[1] + y + origin_xy[1]
        # A run that wraps from the bottom of one column to the top of the next has no edge there.
        edges, counts = np.unique(edges, return_counts=True)
        return rle.encode_edges(edges[counts == 1], output_wh)
