"""Give each object one `object_id` across the inspected frames of a video.

The motion that frame selection measured predicts where an object of an earlier frame is now. It is
a similarity transform z -> a z + b of pixel positions z = x + iy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import PurePosixPath

import numpy as np

from plinspect_mm.geometry.boxes import compute_areas, intersect_boxes
from plinspect_mm.geometry.polylines import compute_polyline_distances, sample_polyline
from plinspect_mm.inference.finding_matching import assign_greedily
from plinspect_mm.structures.prediction import KINDS, Kind, Record

_MAX_AGE = {'fittings': 20, 'lines': 2}  # inspected frames since an object was last seen
_BOX_PADDING = 0.01  # of the frame's long side, so that a small box tolerates drift
_MIN_IOU, _MIN_PARALLAX_IOU = 0.3, 0.5
# An object that is nearer than the tracked surface, usually the ground, moves by a multiple of it.
_PARALLAX_FACTORS = np.arange(0.6, 3, 0.02)
_MAX_PARALLAX_AGE = 2
_MAX_LINE_DISTANCE = 0.02  # of the frame's long side
_MIN_LINE_SAMPLE_COUNT = 3


@dataclass
class _Track:
    """An object as it was last seen, and the motion since that frame."""

    entry: Record
    a: complex = 1
    b: complex = 0
    age: int = 0


def get_frame_index(record: Record) -> int:
    """Return the index of a frame among all decoded frames of its video."""
    return int(PurePosixPath(record['source']).stem)


def assign_object_ids(records: Sequence[Record], steps: np.ndarray, prefix: str) -> list[Record]:
    """Return copies of `records` in which each line and fitting has an `object_id`.

    Args:
        records: The frames of one video, in order.
        steps: (N, 2) complex `a` and `b` from the previous frame to each decoded frame. They are
            NaN after a lost span, which ends all tracks.
        prefix: Starts each id.
    """
    updated = [dict(record) for record in records]
    for kind in KINDS:
        new_ids = (f'{prefix}-{kind[0]}{number}' for number in count(1))
        tracks: list[_Track] = []
        previous_index = -1
        for record in updated:
            index = get_frame_index(record)
            tracks = _advance_tracks(tracks, steps[previous_index + 1 : index + 1], kind)
            size_wh, entries = (record['width'], record['height']), record[kind]
            match_entries = _match_lines if kind == 'lines' else _match_boxes
            matches = match_entries(entries, tracks, size_wh) if entries and tracks else {}
            record[kind] = [
                entry
                | {
                    'object_id': tracks[matches[key]].entry['object_id']
                    if key in matches
                    else next(new_ids)
                }
                for key, entry in enumerate(entries)
            ]
            matched_indices = set(matches.values())
            tracks = [track for key, track in enumerate(tracks) if key not in matched_indices]
            tracks += map(_Track, record[kind])
            previous_index = index
    return updated


def _advance_tracks(tracks: list[_Track], steps: np.ndarray, kind: Kind) -> list[_Track]:
    if not len(steps) or np.isnan(steps).any():
        return []
    a, b = 1, 0
    for step_a, step_b in steps.tolist():
        a, b = step_a * a, step_a * b + step_b
    return [
        _Track(track.entry, a * track.a, a * track.b + b, track.age + 1)
        for track in tracks
        if track.age < _MAX_AGE[kind]
    ]


def _match_boxes(
    entries: Sequence[Record], tracks: Sequence[_Track], size_wh: tuple[int, int]
) -> dict[int, int]:
    """Return the index of the track of each entry that continues one."""
    matches: dict[int, int] = {}
    for factors, min_iou, max_age in (
        (np.ones(1), _MIN_IOU, np.inf),
        (_PARALLAX_FACTORS, _MIN_PARALLAX_IOU, _MAX_PARALLAX_AGE),
    ):
        candidates = []
        for track_index in set(range(len(tracks))) - set(matches.values()):
            track = tracks[track_index]
            indices = [
                index
                for index, entry in enumerate(entries)
                if index not in matches and entry['label'] == track.entry['label']
            ]
            if not indices or track.age > max_age:
                continue
            boxes_xyxy = np.array([entries[index]['box'] for index in indices])
            ious = _compute_ious(track, factors, boxes_xyxy, size_wh)
            costs = np.where(ious >= min_iou, abs(factors[:, None] - 1) - ious, np.inf).min(0)
            candidates += [
                (cost, index, track_index)
                for index, cost in zip(indices, costs.tolist(), strict=True)
                if cost < np.inf
            ]
        matches |= assign_greedily(candidates)
    return matches


def _compute_ious(
    track: _Track, factors: np.ndarray, boxes_xyxy: np.ndarray, size_wh: tuple[int, int]
) -> np.ndarray:
    """Return the (K, N) IoU of N boxes with `track`, after K multiples of its motion.

    Only the parts that both frames show are compared, since a border cuts an object's box.
    """
    a, b = 1 + factors * (track.a - 1), factors * track.b
    frame_xyxy = np.array([0, 0, *size_wh])
    previous_frames_xyxy = _transform_box(frame_xyxy, a, b)[:, None]
    predicted_xyxy = intersect_boxes(_transform_box(np.array(track.entry['box']), a, b), frame_xyxy)
    pair = predicted_xyxy[:, None], intersect_boxes(boxes_xyxy, previous_frames_xyxy)
    is_visible = (compute_areas(pair[0]) > 0) & (compute_areas(pair[1]) > 0)
    padding = np.array([-1, -1, 1, 1]) * _BOX_PADDING * max(size_wh)
    first, second = pair[0] + padding, pair[1] + padding
    intersections = compute_areas(intersect_boxes(first, second))
    unions = compute_areas(first) + compute_areas(second) - intersections
    return is_visible * intersections / np.maximum(unions, 1e-9)


def _transform_box(box_xyxy: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the (K, 4) bounding boxes of one box under K transforms."""
    corners = a[:, None] * (box_xyxy[[0, 2, 2, 0]] + 1j * box_xyxy[[1, 1, 3, 3]]) + b[:, None]
    corners_xy = np.stack([corners.real, corners.imag], -1)
    return np.hstack([corners_xy.min(1), corners_xy.max(1)])


def _match_lines(
    entries: Sequence[Record], tracks: Sequence[_Track], size_wh: tuple[int, int]
) -> dict[int, int]:
    """Return the index of the track of each entry, by its distance in that track's frame."""
    samples = np.array([sample_polyline(np.array(entry['points'])) for entry in entries]) @ [1, 1j]
    candidates = []
    for track_index, track in enumerate(tracks):
        moved = (samples - track.b) / track.a
        moved_xy = np.stack([moved.real, moved.imag], -1)
        is_visible = ((moved_xy >= 0) & (moved_xy <= size_wh)).all(-1)
        points_xy = np.array(track.entry['points'], float)
        distances = compute_polyline_distances(moved_xy.reshape(-1, 2), points_xy)
        is_near = is_visible & (distances.reshape(moved.shape) <= _MAX_LINE_DISTANCE * max(size_wh))
        near_counts = is_near.sum(1)
        costs = (distances.reshape(moved.shape) * is_near).sum(1) / np.maximum(near_counts, 1)
        is_candidate = near_counts >= np.maximum(is_visible.sum(1) / 2, _MIN_LINE_SAMPLE_COUNT)
        indices = np.flatnonzero(is_candidate).tolist()
        candidates += [(costs[index], index, track_index) for index in indices]
    return assign_greedily(candidates)
