"""Group the detections of all tiles, called pieces, into objects.

Groups are formed in rounds of descending score. A round ignores the pieces below its minimum
score, and finalizes the groups whose best piece has at least twice that score. A weak piece
therefore cannot extend a confident object, connect two of them or take the match of one of their
pieces, whereas two pieces within a factor of two can always be joined.
"""

from collections.abc import Sequence

import numpy as np

from plinspect_mm.geometry.tiling.matching import (
    MatchCandidates,
    TileDetections,
    find_match_candidates,
)

_MIN_SCORE_BY_ROUND = (0.3, 0.15, 0.075, -np.inf)
MIN_DUPLICATE_COVERAGE = 0.8


def group_pieces(tiles: Sequence[TileDetections]) -> list[list[int]]:
    """Return the sorted piece ids of each object, omitting weak duplicates of confident objects."""
    scores = np.concatenate([tile.scores for tile in tiles])
    all_candidates = _compare_adjacent_tiles(tiles)
    if not all_candidates:
        return [[piece_id] for piece_id in range(len(scores))]

    tile_indices = np.repeat(np.arange(len(tiles)), [len(tile.scores) for tile in tiles]).tolist()
    groups = []
    is_pending = np.ones(len(scores), bool)
    min_scores = np.zeros_like(scores)  # of the round that finalized each piece
    for min_score in _MIN_SCORE_BY_ROUND:
        anchor_ids = set(np.flatnonzero(scores >= 2 * min_score).tolist())
        merged = _merge_pieces(all_candidates, is_pending & (scores >= min_score), tile_indices)
        final_groups = [group for group in merged if not anchor_ids.isdisjoint(group)]
        final_ids = [piece_id for group in final_groups for piece_id in group]
        is_pending[final_ids], min_scores[final_ids] = False, min_score
        groups += final_groups
    boxes_xyxy = np.concatenate([tile.boxes_xyxy for tile in tiles])
    return _remove_duplicates(sorted(groups), all_candidates, boxes_xyxy, scores, min_scores)


def get_min_joining_scores(scores: np.ndarray) -> np.ndarray:
    """Return the lowest score of a detection that may change one with each of the (N,) `scores`."""
    min_scores = np.array(_MIN_SCORE_BY_ROUND)
    return min_scores[(scores[:, None] >= 2 * min_scores).argmax(1)]


def compute_union_boxes(boxes_xyxy: np.ndarray, groups: Sequence[Sequence[int]]) -> np.ndarray:
    """Return the (G, 4) boxes that enclose the rows of `boxes_xyxy` listed in each of G groups."""
    grouped_xyxy = boxes_xyxy[[piece_id for group in groups for piece_id in group]]
    starts = np.cumsum([0, *map(len, groups)])[:-1]
    min_xy = np.minimum.reduceat(grouped_xyxy[:, :2], starts)
    return np.hstack([min_xy, np.maximum.reduceat(grouped_xyxy[:, 2:], starts)])


def _compare_adjacent_tiles(tiles: Sequence[TileDetections]) -> list[MatchCandidates]:
    tiles_xyxy = np.array([tile.tile_xyxy for tile in tiles])
    all_candidates = []
    for index, tile_xyxy in enumerate(tiles_xyxy):
        previous_xyxy = tiles_xyxy[:index]
        touches = (previous_xyxy[:, :2] <= tile_xyxy[2:]) & (previous_xyxy[:, 2:] >= tile_xyxy[:2])
        for neighbor_index in np.flatnonzero(touches.all(1)).tolist():
            if candidates := find_match_candidates(tiles[index], tiles[neighbor_index]):
                all_candidates.append(candidates)
    return all_candidates


def _merge_pieces(
    all_candidates: list[MatchCandidates], is_eligible: np.ndarray, tile_indices: list[int]
) -> list[list[int]]:
    """Merge matched pieces in order of descending IoU, with at most one piece per tile."""
    groups = {piece_id: [piece_id] for piece_id in np.flatnonzero(is_eligible).tolist()}
    if not groups:
        return []
    matches = [match for candidates in all_candidates for match in candidates.assign(is_eligible)]
    for _, id_a, id_b in sorted(matches, reverse=True):
        merged = sorted(groups[id_a] + groups[id_b])
        if len({tile_indices[piece_id] for piece_id in merged}) == len(merged):
            groups.update(dict.fromkeys(merged, merged))
    return [group for piece_id, group in groups.items() if piece_id == group[0]]


def _remove_duplicates(
    groups: list[list[int]],
    all_candidates: list[MatchCandidates],
    boxes_xyxy: np.ndarray,
    scores: np.ndarray,
    min_scores: np.ndarray,
) -> list[list[int]]:
    """Remove each group that matches another, was too weak to join it and lies inside its box."""
    group_indices = {piece_id: index for index, group in enumerate(groups) for piece_id in group}
    is_eligible = np.ones(len(boxes_xyxy), bool)
    pairs = [
        (group_indices[strong_id], group_indices[weak_id])
        for candidates in all_candidates
        for _, id_a, id_b in candidates.assign(is_eligible)
        for strong_id, weak_id in ((id_a, id_b), (id_b, id_a))
        if scores[weak_id] < min_scores[strong_id]
        and scores[groups[group_indices[weak_id]]].max() < min_scores[strong_id]
    ]
    strong_indices, weak_indices = np.array(pairs, int).reshape(-1, 2).T
    union_xyxy = compute_union_boxes(boxes_xyxy, groups)
    strong_xyxy, weak_xyxy = union_xyxy[strong_indices], union_xyxy[weak_indices]
    inside_xyxy = weak_xyxy.clip(np.tile(strong_xyxy[:, :2], 2), np.tile(strong_xyxy[:, 2:], 2))
    inside_areas, areas = ((xyxy[:, 2:] - xyxy[:, :2]).prod(1) for xyxy in (inside_xyxy, weak_xyxy))
    duplicate_indices = set(weak_indices[inside_areas >= MIN_DUPLICATE_COVERAGE * areas].tolist())
    return [group for index, group in enumerate(groups) if index not in duplicate_indices]
