"""Instance targets that suit long, thin wires.

The box of a diagonal wire nearly equals that of the adjacent wire, so NMS removes one of them. A
28×28 mask of that box has cells much wider than the wire. And no anchor fits a horizontal wire.
"""

from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS
from mmdet.structures.bbox import HorizontalBoxes
from mmdet.structures.mask import PolygonMasks

from plinspect_mm.geometry.raster import fill_polygons


@TRANSFORMS.register_module()
class SplitWiresIntoPieces(BaseTransform):
    """Replace the instances of wires by overlapping squares along them.

    The mask of a square has every wire of its class, so a square that NMS removes loses no pixel
    that the remaining ones cover. It requires `LoadAnnotations(with_mask=True, poly2mask=False)`.

    Args:
        side_length: The side of a square, in pixels. Adjacent squares are about half of it apart.
    """

    def __init__(self, side_length: int = 96) -> None:
        if side_length < 2:
            raise ValueError(f'side_length must be at least 2, got {side_length}')
        self.side_length = side_length

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        masks, labels = results['gt_masks'], results['gt_bboxes_labels']
        if not isinstance(masks, PolygonMasks):
            raise TypeError('SplitWiresIntoPieces requires LoadAnnotations with poly2mask=False')
        size_wh = masks.width, masks.height
        centers_xy, piece_labels, piece_masks = [np.empty((0, 2))], [], []
        for label in np.unique(labels):
            polygons = [
                part for index in np.flatnonzero(labels == label) for part in masks.masks[index]
            ]
            # `PolygonMasks.crop` leaves a single point in place of a polygon outside the crop.
            polygons = [xy for xy in polygons if np.ptp(xy.reshape(-1, 2), axis=0).any()]
            mask = fill_polygons(polygons, size_wh)
            centers_xy.append(_compute_centroids(mask, self.side_length // 2))
            piece_labels += [label] * len(centers_xy[-1])
            piece_masks += [polygons] * len(centers_xy[-1])
        offsets_xyxy = np.repeat([-0.5, 0.5], 2) * self.side_length
        boxes_xyxy = np.tile(np.concatenate(centers_xy), 2) + offsets_xyxy
        return results | {
            'gt_bboxes': HorizontalBoxes(boxes_xyxy.clip(0, size_wh * 2).astype(np.float32)),
            'gt_bboxes_labels': np.array(piece_labels, np.int64),
            'gt_ignore_flags': np.zeros(len(piece_labels), bool),
            'gt_masks': PolygonMasks(piece_masks, masks.height, masks.width),
        }


def _compute_centroids(mask: np.ndarray, cell_size: int) -> np.ndarray:
    """Return the (N, 2) centroid of the pixels of `mask` in each grid cell that has any."""
    y, x = np.nonzero(mask)
    cell_ids = y // cell_size * mask.shape[1] + x // cell_size
    _, cell_indices, counts = np.unique(cell_ids, return_inverse=True, return_counts=True)
    return np.column_stack([np.bincount(cell_indices, axis + 0.5) / counts for axis in (x, y)])
