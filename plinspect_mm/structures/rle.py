"""Binary masks in COCO's run-length encoding (RLE)."""

from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

type Rle = dict[str, Any]


def encode(mask: np.ndarray) -> Rle:
    """Encode an (H, W) binary mask."""
    return coco_mask.encode(np.asfortranarray(mask, np.uint8))


def decode(rle: Rle) -> np.ndarray:
    """Return the (H, W) boolean mask, in Fortran order."""
    return coco_mask.decode(rle).view(bool)


def union(rles: list[Rle], size_wh: tuple[int, int]) -> Rle:
    """Return the union of masks of size `size_wh`, which is empty if `rles` is."""
    return coco_mask.merge(rles) if rles else encode_edges(np.empty(0, int), size_wh)


def encode_polygon(polygon_xy: np.ndarray, size_wh: tuple[int, int]) -> Rle:
    """Rasterize an (N, 2) polygon in annotation coordinates to a mask of size `size_wh`."""
    return coco_mask.frPyObjects([polygon_xy.ravel().tolist()], *size_wh[::-1])[0]


def encode_edges(edges: np.ndarray, size_wh: tuple[int, int]) -> Rle:
    """Encode a mask from the sorted column-major pixel indices at which its value changes."""
    width, height = size_wh
    counts = np.diff(edges, prepend=0, append=width * height)
    counts = counts[:-1] if counts[-1] == 0 else counts
    return coco_mask.frPyObjects({'counts': counts, 'size': [height, width]}, height, width)
