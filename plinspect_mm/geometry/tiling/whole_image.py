"""Merge the detections of the downscaled whole image into the objects stitched from tiles.

Tiles resolve small objects, and the whole-image pass finds those that tiles miss or fragment. NMS
cannot merge the two: a fragment has a low IoU with its object, and a test for containment alone
would also remove every small object in front of a large one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plinspect_mm.geometry.boxes import compute_pairwise_areas
from plinspect_mm.geometry.tiling.grouping import (
    MIN_DUPLICATE_COVERAGE,
    compute_union_boxes,
    get_min_joining_scores,
)
from plinspect_mm.geometry.tiling.matching import TileDetections, find_truncated_sides

_MIN_SIDE_FRACTION = 0.25  # of a tile's short side. Smaller boxes are left to the tiles.
_MIN_DUPLICATE_IOU = 0.5
_MIN_SEGMENT_WIDTH, _MAX_SEGMENT_LENGTH = 0.5, 0.8  # relative to the box that contains it


class ScoredBoxes(NamedTuple):
    """(N, 4) boxes in image coordinates, with (N,) scores and (N,) class indices."""

    boxes_xyxy: np.ndarray
    scores: np.ndarray
    labels: np.ndarray


def merge_whole_image(
    stitched: ScoredBoxes,
    whole: ScoredBoxes,
    tiles: Sequence[TileDetections],
    groups: Sequence[Sequence[int]],
) -> tuple[np.ndarray, np.ndarray]:
    """Select one detection per object.

    Args:
        stitched: The T objects of the tiles.
        whole: The W detections of the whole image, in order of descending score.
        tiles: The detections of every tile.
        groups: The piece ids of each of the T objects.

    Returns:
        The indices of the selected detections among the concatenated T + W, in order of descending
        score, and their scores: the highest of the detections that each one replaces.
    """
    is_truncated = _find_truncated_objects(stitched.boxes_xyxy, tiles, groups)
    tile_wh = np.max([np.subtract(tile.tile_xyxy[2:], tile.tile_xyxy[:2]) for tile in tiles], 0)
    stitched_wh, whole_wh = (x.boxes_xyxy[:, 2:] - x.boxes_xyxy[:, :2] for x in (stitched, whole))
    scores, stitched_count = np.concatenate([stitched.scores, whole.scores]), len(groups)
    is_large = whole_wh.max(1) >= _MIN_SIDE_FRACTION * tile_wh.min()
    is_selected = np.concatenate([np.ones(stitched_count, bool), is_large])
    is_unmatched = np.ones(stitched_count, bool)
    min_whole_scores = get_min_joining_scores(stitched.scores)
    min_stitched_scores = get_min_joining_scores(whole.scores)

    for index in np.flatnonzero(is_large):
        (candidates,) = np.nonzero(is_unmatched & (stitched.labels == whole.labels[index]))
        (intersections,), (area,), areas = compute_pairwise_areas(
            whole.boxes_xyxy[index, None], stitched.boxes_xyxy[candidates]
        )
        ious = intersections / (area + areas - intersections)
        can_replace = whole.scores[index] >= min_whole_scores[candidates]
        is_confident = stitched.scores[candidates] >= min_stitched_scores[index]

        # A segment of an object larger than a tile has its width, and a part of its length.
        width, length = (stitched_wh[candidates] / whole_wh[index]).T[whole_wh[index].argsort()]
        is_segment = (width >= _MIN_SEGMENT_WIDTH) & (length <= _MAX_SEGMENT_LENGTH)
        is_segment &= (whole_wh[index] > tile_wh).any()
        is_inside = intersections >= MIN_DUPLICATE_COVERAGE * areas
        is_fragment = is_inside & can_replace & (is_truncated[candidates] | is_segment)
        members = [stitched_count + index, *candidates[is_fragment]]
        selected = members[0]

        if (is_duplicate := ious >= _MIN_DUPLICATE_IOU).any():
            best = np.argmax(is_duplicate * (ious + is_confident))
            members.append(duplicate := candidates[best])
            # If the tiles found all of the object, their box has the higher resolution.
            is_complete = not (is_truncated[duplicate] or is_segment[best])
            if (is_complete and is_confident[best]) or not can_replace[best]:
                selected = duplicate
        is_unmatched[members[1:]], is_selected[members] = False, False
        is_selected[selected], scores[selected] = True, scores[members].max()

    indices = np.flatnonzero(is_selected)
    indices = indices[np.argsort(-scores[indices], kind='stable')]
    return indices, scores[indices]


def _find_truncated_objects(
    boxes_xyxy: np.ndarray, tiles: Sequence[TileDetections], groups: Sequence[Sequence[int]]
) -> np.ndarray:
    """Return a (T,) mask of the objects that end at a tile border, with no piece beyond it."""
    tiles_xyxy = np.array([tile.tile_xyxy for tile in tiles])
    piece_tiles_xyxy = tiles_xyxy.repeat([len(tile.scores) for tile in tiles], axis=0)
    covered_xyxy = compute_union_boxes(piece_tiles_xyxy, groups)
    image_xyxy = np.array([0, 0, *tiles_xyxy[:, 2:].max(0)])
    return find_truncated_sides(boxes_xyxy, covered_xyxy, image_xyxy).any(1)
