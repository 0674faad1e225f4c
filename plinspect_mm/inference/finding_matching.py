"""Pair two lists of findings of one image by their class and geometry."""

from collections.abc import Iterable, Sequence

import numpy as np

from plinspect_mm.geometry.polylines import compute_polyline_distances, sample_polyline
from plinspect_mm.structures.findings import Finding

_MIN_SIMILARITY = 0.5
_MIN_LINE_TOLERANCE = 8  # pixels


def match_findings(
    first: Sequence[Finding], second: Sequence[Finding], allow_relabeling: bool = False
) -> dict[int, int]:
    """Return the index in `second` of each item of `first` that has a match, one to one.

    Two findings match if they share a predicted or current class name, and their similarity is at
    least 0.5. For fittings that is the IoU of their boxes.

    Args:
        allow_relabeling: Also pair the remaining findings whose classes differ.
    """
    indices_by_id = {finding.id: index for index, finding in enumerate(second)}
    matches: dict[int, int] = {}
    for index, finding in enumerate(first):
        other_index = indices_by_id.get(finding.id)
        if other_index is not None and has_same_geometry(finding, second[other_index]):
            matches[index] = indices_by_id.pop(finding.id)
    unmatched_indices = set(range(len(second))) - set(matches.values())
    candidates = []
    for index in set(range(len(first))) - matches.keys():
        for other_index in unmatched_indices:
            finding, other = first[index], second[other_index]
            is_relabeled = _get_labels(finding).isdisjoint(_get_labels(other))
            if finding.kind == other.kind and (allow_relabeling or not is_relabeled):
                similarity = _compute_similarity(finding, other)
                if similarity >= _MIN_SIMILARITY:
                    candidates.append((is_relabeled - similarity, index, other_index))
    return matches | assign_greedily(candidates)


def has_same_geometry(first: Finding, second: Finding) -> bool:
    """Return whether two findings have equal boxes and points."""
    return list(first.box) == list(second.box) and first.points == second.points


def assign_greedily(candidates: Iterable[tuple[float, int, int]]) -> dict[int, int]:
    """Return a one-to-one mapping from (cost, key, value) candidates, taking the cheapest first."""
    matches: dict[int, int] = {}
    used_values = set()
    for _, key, value in sorted(candidates):
        if key not in matches and value not in used_values:
            matches[key] = value
            used_values.add(value)
    return matches


def _get_labels(finding: Finding) -> set[str]:
    return {finding.label, finding.predicted_label or finding.label}


def _compute_similarity(first: Finding, second: Finding) -> float:
    (left, top, right, bottom), other_box = first.box, second.box
    width = min(right, other_box[2]) - max(left, other_box[0])
    height = min(bottom, other_box[3]) - max(top, other_box[1])
    if not (first.points and second.points):
        intersection = max(width, 0) * max(height, 0)
        other_area = (other_box[2] - other_box[0]) * (other_box[3] - other_box[1])
        return intersection / ((right - left) * (bottom - top) + other_area - intersection or 1)
    tolerance = max(2 * (first.width or 0), 2 * (second.width or 0), _MIN_LINE_TOLERANCE)
    if min(width, height) < -tolerance:
        return 0
    # The fraction of each line that lies near the other, weighted by how near.
    lines_xy = np.array(first.points, float), np.array(second.points, float)
    distances = [
        compute_polyline_distances(sample_polyline(source_xy), target_xy)
        for source_xy, target_xy in (lines_xy, lines_xy[::-1])
    ]
    return float(np.maximum(1 - (np.array(distances) / tolerance) ** 2, 0).mean(1).min())
