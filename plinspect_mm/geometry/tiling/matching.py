"""Match the detections of two adjacent tiles that are pieces of one object.

Pieces are compared only where their tiles meet: in the overlap or, without one, along the seam.
Whole boxes are not compared, because those of parallel diagonal wires are almost identical.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from pycocotools import mask as coco_mask

from plinspect_mm.geometry.boxes import compute_pairwise_areas
from plinspect_mm.geometry.tiling.mask_patch import MaskPatch
from plinspect_mm.geometry.tiling.tiler import Box
from plinspect_mm.structures import rle

# A box is truncated by a tile border if it ends within this fraction of its size from it.
_BORDER_TOLERANCE = 0.03
_MIN_CONTAINED_FRACTION = 0.5
_OUTWARD_XYXY = np.array([-1, -1, 1, 1])


@dataclass(frozen=True)
class TileDetections:
    """The N detections of one tile, in image coordinates.

    Attributes:
        tile_xyxy: The tile's region.
        piece_ids: (N,) indices of these detections among those of all tiles.
        boxes_xyxy: (N, 4) boxes.
        scores: (N,) scores.
        labels: (N,) class indices.
        masks: N masks, of which empty ones are None. None if the detector predicts no masks.
    """

    tile_xyxy: Box
    piece_ids: np.ndarray
    boxes_xyxy: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    masks: list[MaskPatch | None] | None


@dataclass(frozen=True)
class MatchCandidates:
    """The possible matches between A pieces of one tile and B pieces of an adjacent tile.

    Attributes:
        piece_ids_a: (A,) piece ids.
        piece_ids_b: (B,) piece ids.
        weights: (A, B) assignment weights, which are 0 for pairs that cannot match.
        ious: (A, B) IoU where the tiles meet, or 0 if they meet only at a corner.
    """

    piece_ids_a: np.ndarray
    piece_ids_b: np.ndarray
    weights: np.ndarray
    ious: np.ndarray

    def assign(self, is_eligible: np.ndarray) -> list[tuple[float, int, int]]:
        """Solve the one-to-one assignment among the pieces whose id is set in `is_eligible`.

        Returns:
            (IoU, piece id, piece id) for each match.
        """
        # scipy.optimize is slow to import, and an image with a single tile never needs it.
        from scipy.optimize import linear_sum_assignment

        weights = self.weights * is_eligible[self.piece_ids_a, None] * is_eligible[self.piece_ids_b]
        rows, columns = linear_sum_assignment(weights, maximize=True)
        is_match = weights[rows, columns] > 0
        rows, columns = rows[is_match], columns[is_match]
        fields = self.ious[rows, columns], self.piece_ids_a[rows], self.piece_ids_b[columns]
        return list(zip(*(field.tolist() for field in fields), strict=True))


@dataclass(frozen=True)
class _BorderPieces:
    """The detections of a tile that touch the window that it shares with an adjacent tile."""

    indices: np.ndarray
    is_truncated: np.ndarray
    footprints_xyxy: np.ndarray  # the boxes clipped to the window
    tolerances: np.ndarray  # in pixels


def find_match_candidates(tile_a: TileDetections, tile_b: TileDetections) -> MatchCandidates | None:
    """Compare the detections of two adjacent tiles. Return None if none can match."""
    if not (len(tile_a.scores) and len(tile_b.scores)):
        return None
    tiles_xyxy = np.array([tile_a.tile_xyxy, tile_b.tile_xyxy])
    window_xyxy = np.concatenate([tiles_xyxy[:, :2].max(0), tiles_xyxy[:, 2:].min(0)])
    pieces_a = _find_border_pieces(tile_a, tile_b.tile_xyxy, window_xyxy)
    pieces_b = _find_border_pieces(tile_b, tile_a.tile_xyxy, window_xyxy)
    indices_a, indices_b = pieces_a.indices, pieces_b.indices
    if not (len(indices_a) and len(indices_b)):
        return None

    if tile_a.masks is None:
        intersections, areas_a, areas_b = compute_pairwise_areas(
            pieces_a.footprints_xyxy, pieces_b.footprints_xyxy
        )
    else:
        intersections, areas_a, areas_b = _intersect_masks(
            _project_masks(tile_a, pieces_a, tile_b.tile_xyxy, window_xyxy),
            _project_masks(tile_b, pieces_b, tile_a.tile_xyxy, window_xyxy),
        )
    # The halves of a slanted object barely intersect, so any intersection suffices if both are
    # truncated.
    are_truncated = np.outer(pieces_a.is_truncated, pieces_b.is_truncated)
    is_contained = intersections >= _MIN_CONTAINED_FRACTION * np.minimum.outer(areas_a, areas_b)
    is_same_class = np.equal.outer(tile_a.labels[indices_a], tile_b.labels[indices_b])
    is_candidate = (intersections > 0) & is_same_class & (are_truncated | is_contained)
    if not is_candidate.any():
        return None

    ious = intersections / np.maximum(np.add.outer(areas_a, areas_b) - intersections, 1e-9)
    mean_scores = np.sqrt(np.outer(tile_a.scores[indices_a], tile_b.scores[indices_b]) + 1e-6)
    # The box of a diagonal wire has its highest IoU with the box of the adjacent wire. The small
    # exponent favors the assignment in which every pair intersects a little.
    weights = (ious**0.1 if tile_a.masks is None else ious) * mean_scores * is_candidate
    is_corner = (window_xyxy[2:] == window_xyxy[:2]).all()
    return MatchCandidates(
        tile_a.piece_ids[indices_a], tile_b.piece_ids[indices_b], weights, ious * ~is_corner
    )


def find_truncated_sides(
    boxes_xyxy: np.ndarray, tile_xyxy: np.ndarray, neighbor_xyxy: Box | np.ndarray
) -> np.ndarray:
    """Return an (N, 4) mask of the box sides at a tile border that `neighbor_xyxy` extends past.

    Args:
        tile_xyxy: The (4,) tile of all boxes, or the (N, 4) tiles of each.
    """
    faces_neighbor = (neighbor_xyxy - tile_xyxy) * _OUTWARD_XYXY > 0
    distances = (tile_xyxy - boxes_xyxy) * _OUTWARD_XYXY
    return faces_neighbor & (distances <= _compute_tolerances(boxes_xyxy))


def _compute_tolerances(boxes_xyxy: np.ndarray) -> np.ndarray:
    return 1 + _BORDER_TOLERANCE * np.hstack([boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]] * 2)


def _find_border_pieces(
    detections: TileDetections, neighbor_xyxy: Box, window_xyxy: np.ndarray
) -> _BorderPieces:
    boxes_xyxy, tile_xyxy = detections.boxes_xyxy, np.array(detections.tile_xyxy)
    is_truncated = find_truncated_sides(boxes_xyxy, tile_xyxy, neighbor_xyxy)
    # Expand by half a pixel, so that boxes that only touch have a positive intersection.
    expanded_xyxy = np.where(is_truncated, tile_xyxy, boxes_xyxy) + _OUTWARD_XYXY / 2
    bounds_xyxy = window_xyxy + _OUTWARD_XYXY / 2
    footprints_xyxy = expanded_xyxy.clip(bounds_xyxy[[0, 1, 0, 1]], bounds_xyxy[[2, 3, 2, 3]])
    indices = np.flatnonzero((footprints_xyxy[:, 2:] > footprints_xyxy[:, :2]).all(1))
    tolerances = _compute_tolerances(boxes_xyxy[indices]).max(1)
    return _BorderPieces(
        indices, is_truncated[indices].any(1), footprints_xyxy[indices], tolerances
    )


def _intersect_masks(masks_a: list[rle.Rle], masks_b: list[rle.Rle]) -> tuple[np.ndarray, ...]:
    """Return the (A, B) intersection areas, and the (A,) and (B,) mask areas."""
    areas_a, areas_b = (
        np.array([coco_mask.area(mask) for mask in masks], float) for masks in (masks_a, masks_b)
    )
    # With `iscrowd` set, COCO's IoU is the intersection divided by the area of the first mask.
    return coco_mask.iou(masks_a, masks_b, [1] * len(masks_b)) * areas_a[:, None], areas_a, areas_b


def _project_masks(
    detections: TileDetections, pieces: _BorderPieces, neighbor_xyxy: Box, window_xyxy: np.ndarray
) -> list[rle.Rle]:
    """Project the pixels of each mask that are nearest to the adjacent tile into the window."""
    assert detections.masks is not None
    window_wh = (window_xyxy[2:] - window_xyxy[:2]).clip(1)
    footprints = []
    for index, tolerance in zip(pieces.indices, pieces.tolerances, strict=True):
        canvas = np.zeros(window_wh[::-1], np.uint8)
        if patch := detections.masks[index]:
            pixels_xy, distance = _find_nearest_pixels(patch, neighbor_xyxy, int(tolerance))
            x, y = (pixels_xy - window_xyxy[:2]).clip(0, window_wh - 1).T
            canvas[y, x] = 1
            # Allow for the lateral offset of a slanted wire over the remaining distance.
            kernel = np.ones((2 * max(distance, 1) + 1,) * 2, np.uint8)
            cv2.dilate(canvas, kernel, dst=canvas)
        footprints.append(rle.encode(canvas))
    return footprints


def _find_nearest_pixels(
    patch: MaskPatch, box_xyxy: Box, max_distance: int
) -> tuple[np.ndarray, int]:
    """Return the (N, 2) pixels nearest to a box within `max_distance`, and their distance."""
    origin_xy = np.array(patch.box_xyxy[:2])
    search_xyxy = box_xyxy + _OUTWARD_XYXY * max_distance - np.tile(origin_xy, 2)
    left, top, right, bottom = np.maximum(search_xyxy, 0)
    y, x = np.nonzero(rle.decode(patch.encoded_crop)[top:bottom, left:right])
    pixels_xy = np.column_stack([x + left, y + top]) + origin_xy
    distances = np.maximum(box_xyxy[:2] - pixels_xy, pixels_xy + 1 - box_xyxy[2:]).max(1).clip(0)
    min_distance = int(distances.min(initial=max_distance))
    return pixels_xy[distances == min_distance], min_distance
