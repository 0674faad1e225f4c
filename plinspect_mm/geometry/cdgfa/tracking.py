"""Group fragments into wires by tracking each wire separately.

This replaces the paper's steps 3 and 4, which assume that all wires are straight and parallel.
The longest unassigned fragment seeds a wire, which is then extended in both directions.
"""

import numpy as np

from plinspect_mm.geometry.cdgfa.extension import NODE_SPACING, WireExtender
from plinspect_mm.geometry.cdgfa.fragments import find_fragments
from plinspect_mm.geometry.cdgfa.settings import FitSettings, compute_length_scale
from plinspect_mm.geometry.cdgfa.trace import Trace, sample_nearest

_MAX_SEED_SLOPE = 1.2  # a fragment with a higher slope is seeded from the other scan direction
_MIN_ASPECT_RATIO = 7  # visible length divided by width
_MIN_VISIBLE_FRACTION = 0.4
_SIDE_OFFSETS = np.array([[-0.35], [0.35]])  # where coverage is tested, as fractions of the span


def track_wires(mask: np.ndarray, settings: FitSettings) -> list[Trace]:
    """Return one trace per wire in an (H, W) boolean mask."""
    length_scale = compute_length_scale(mask.shape)
    node_spacing = max(round(NODE_SPACING * length_scale), 4)
    min_length = max(settings.min_length * length_scale, 12)
    scans = [find_fragments(mask, is_steep, node_spacing) for is_steep in (True, False)]
    unassigned_by_scan = [np.ones(len(scan.lengths), bool) for scan in scans]
    extenders_by_scan = [
        [WireExtender(mask, scan, is_unassigned, sign, settings.max_gap) for sign in (1, -1)]
        for scan, is_unassigned in zip(scans, unassigned_by_scan, strict=True)
    ]
    seeds = sorted(
        (-scan.lengths[index], scan_index, index)
        for scan_index, scan in enumerate(scans)
        for index in np.flatnonzero(
            (np.abs(scan.slopes) < _MAX_SEED_SLOPE) & (scan.lengths > min_length / 3)
        )
    )

    traces = []
    tracked_mask = np.zeros(mask.shape, np.uint8)
    for _, scan_index, seed_index in seeds:
        scan, is_unassigned = scans[scan_index], unassigned_by_scan[scan_index]
        nodes = scan.nodes[:, scan.first_indices[seed_index] : scan.last_indices[seed_index] + 1]
        if not is_unassigned[seed_index] or _is_tracked(tracked_mask, scan.is_steep, nodes):
            continue
        fragment_indices = [int(seed_index)]
        for extender in extenders_by_scan[scan_index]:
            nodes, appended_indices = extender.extend(nodes)
            fragment_indices += appended_indices
        is_unassigned[seed_index] = False

        along, across, span = nodes
        gap_starts = np.sort(scan.nodes[0, scan.last_indices[fragment_indices]])[:-1]
        trace = Trace(scan.is_steep, along, across, span, along.searchsorted(gap_starts))
        if _is_valid_wire(trace, mask, min_length):
            trace.draw(tracked_mask, margin=1.5)
            traces.append(trace)
        else:
            is_unassigned[fragment_indices[1:]] = True
    return [
        trace
        for is_steep in (True, False)
        for trace in _remove_redundant_traces(traces, is_steep, node_spacing)
    ]


def _is_tracked(tracked_mask: np.ndarray, is_steep: bool, nodes: np.ndarray) -> bool:
    """Return whether accepted traces already cover most of the (3, N) `nodes`."""
    along, across, span = nodes
    samples = sample_nearest(tracked_mask, is_steep, along, across + span * _SIDE_OFFSETS)
    return bool(np.count_nonzero(samples) > 0.8 * samples.size)


def _is_valid_wire(trace: Trace, mask: np.ndarray, min_length: float) -> bool:
    if trace.length < min_length:
        return False
    along = np.arange(trace.along[0], trace.along[-1], 2)
    visible_fraction = trace.sample_center_line(mask, along).mean()
    min_visible_length = max(min_length, _MIN_ASPECT_RATIO * trace.width)
    return (
        visible_fraction > _MIN_VISIBLE_FRACTION
        and visible_fraction * trace.length >= min_visible_length
    )


def _remove_redundant_traces(traces: list[Trace], is_steep: bool, node_spacing: int) -> list[Trace]:
    """Return the traces of one scan direction that the others do not cover.

    A redundant trace arises, for example, from the section in which two wires overlap.
    """
    traces = [trace for trace in traces if trace.is_steep == is_steep]
    traces.sort(key=lambda trace: trace.length)
    if len(traces) < 2:
        return traces
    grid = np.arange(0, max(trace.along[-1] for trace in traces), node_spacing)
    across = np.array(
        [np.interp(grid, trace.along, trace.across, np.nan, np.nan) for trace in traces]
    )
    span = np.array([np.interp(grid, trace.along, trace.span) for trace in traces])
    kept_traces = []
    for index, trace in enumerate(traces):
        grid_indices = np.flatnonzero(np.isfinite(across[index]))
        sides = across[index, grid_indices] + span[index, grid_indices] * _SIDE_OFFSETS[:, None]
        is_covered = np.abs(across[:, grid_indices] - sides) < span[:, grid_indices] / 2 + 1.5
        is_covered[:, index] = False
        if len(grid_indices) and is_covered.any(1).mean() > 0.88:
            across[index] = np.nan
        else:
            kept_traces.append(trace)
    return kept_traces
