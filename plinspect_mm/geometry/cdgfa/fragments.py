"""Split a mask into fragments: sections of a single wire without a fork, blob or corner.

This is the paper's connected-component labeling (step 2), applied to pixel runs so that a component
ends where two wires cross or touch. See `trace` for the scan coordinates.
"""

from dataclasses import dataclass

import numpy as np

_MAX_SLOPE = 3.0  # above this, scan lines are too close to parallel with the wire to measure it


@dataclass(frozen=True)
class Fragments:
    """The F fragments of one scan direction.

    Attributes:
        is_steep: Whether the scan lines are rows.
        nodes: (3, N) along, across and span. Each node is the mean of a few consecutive runs.
        first_indices: (F,) index of each fragment's first node.
        last_indices: (F,) index of each fragment's last node, inclusive.
        lengths: (F,) lengths in pixels.
        slopes: (F,) change of `across` per scan line.
    """

    is_steep: bool
    nodes: np.ndarray
    first_indices: np.ndarray
    last_indices: np.ndarray
    lengths: np.ndarray
    slopes: np.ndarray


def find_fragments(mask: np.ndarray, is_steep: bool, node_spacing: int) -> Fragments:
    """Find the fragments of a mask in one scan direction.

    Args:
        mask: (H, W) boolean mask.
        is_steep: Scan by rows instead of by columns.
        node_spacing: Number of scan lines per node.

    Returns:
        The fragments that have at least two nodes and are longer than 1.5 times their width.
    """
    along, starts, stops = _find_runs(mask, is_steep)
    chain_ids = _link_runs(along, starts, stops)
    nodes, node_chain_ids = _average_runs(along, starts, stops, chain_ids, node_spacing)
    first_indices, last_indices = _split_chains(nodes, node_chain_ids)

    along_deltas, across_deltas = nodes[:2, last_indices] - nodes[:2, first_indices]
    slopes = across_deltas / np.maximum(along_deltas, 1)
    lengths = np.hypot(across_deltas, along_deltas) + node_spacing
    widths = (nodes[2, first_indices] + nodes[2, last_indices]) / 2 / np.hypot(1, slopes)
    keep = (last_indices > first_indices) & (lengths > 1.5 * widths)
    return Fragments(
        is_steep, nodes, first_indices[keep], last_indices[keep], lengths[keep], slopes[keep]
    )


def _find_runs(mask: np.ndarray, is_steep: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each run's scan line, start and exclusive stop, in scan order."""
    padded = np.pad(mask, 1)
    if is_steep:
        flat = padded.ravel()
        along, edges = np.divmod(np.flatnonzero(flat[1:] != flat[:-1]), padded.shape[1])
    else:
        # Sorting the few edges is much faster than transposing the mask.
        edges, along = np.divmod(np.flatnonzero(padded[1:] != padded[:-1]), padded.shape[1])
        order = np.argsort(along.astype(np.min_scalar_type(padded.shape[1])), kind='stable')
        along, edges = along[order], edges[order]
    along, starts, stops = along[::2], edges[::2], edges[1::2]

    # Close one-pixel holes, which would fork the wire. The gap between two adjacent wires stays
    # open, because it continues in a neighboring scan line.
    scan = padded if is_steep else padded.T
    holes = np.flatnonzero((along[1:] == along[:-1]) & (starts[1:] - stops[:-1] == 1))
    for line_offset in (-1, 1):
        neighbors = scan[along[holes, None] + line_offset, stops[holes, None] + [0, 1, 2]]
        holes = holes[neighbors.all(1)]
    return np.delete(along, holes) - 1, np.delete(starts, holes + 1), np.delete(stops, holes)


def _link_runs(along: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Return each run's chain id.

    Runs in consecutive scan lines are linked if they touch only each other and have similar spans.
    """
    run_count = len(along)
    stride = int(stops.max(initial=0)) + 2
    start_keys, stop_keys = along * stride + starts, along * stride + stops
    # Run i touches the runs successor_starts[i]:successor_stops[i] in the next scan line.
    successor_starts = np.searchsorted(stop_keys, start_keys + stride)
    successor_stops = np.searchsorted(start_keys, stop_keys + stride, side='right')
    predecessor_counts = np.cumsum(
        np.bincount(successor_starts, minlength=run_count + 1)
        - np.bincount(successor_stops, minlength=run_count + 1)
    )
    sources = np.flatnonzero(
        (successor_stops - successor_starts == 1) & (predecessor_counts[successor_starts] == 1)
    )
    targets = successor_starts[sources]
    spans = stops - starts
    max_span_deltas = 3 + 0.3 * np.minimum(spans[sources], spans[targets])
    is_linked = np.abs(spans[sources] - spans[targets]) <= max_span_deltas

    # Chains have no branches, so pointer jumping finds each run's first run in logarithmic time.
    indices = np.arange(run_count)
    roots = indices.copy()
    roots[targets[is_linked]] = sources[is_linked]
    while not np.array_equal(next_roots := roots[roots], roots):
        roots = next_roots
    return np.cumsum(roots == indices)[roots] - 1


def _average_runs(
    along: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    chain_ids: np.ndarray,
    node_spacing: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (3, N) nodes, sorted by chain, and their (N,) chain ids."""
    spans = stops - starts
    run_counts = np.bincount(chain_ids)
    # Trim both ends of a chain: the last runs of a slanted wire taper, which biases their centers.
    trim_counts = (np.bincount(chain_ids, spans) / run_counts / 2).astype(np.intp)
    usable_counts = run_counts - 2 * trim_counts
    node_counts = np.where(
        usable_counts >= node_spacing / 2, np.maximum(usable_counts // node_spacing, 2), 0
    )
    chain_starts = np.empty_like(run_counts)
    chain_starts[chain_ids[::-1]] = along[::-1]

    positions = along - (chain_starts + trim_counts)[chain_ids]
    run_indices = np.flatnonzero(
        (positions >= 0) & (positions < np.where(node_counts, usable_counts, 0)[chain_ids])
    )
    chain_ids = chain_ids[run_indices]
    first_node_indices = np.cumsum(node_counts) - node_counts
    node_indices = (
        first_node_indices[chain_ids]
        + positions[run_indices] * node_counts[chain_ids] // usable_counts[chain_ids]
    )
    sums = [
        np.bincount(node_indices, values[run_indices])
        for values in (along, (starts + stops - 1) / 2, spans)
    ]
    nodes = np.array(sums) / np.bincount(node_indices)
    return nodes, np.repeat(np.arange(len(run_counts)), node_counts)


def _split_chains(nodes: np.ndarray, chain_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split chains at abrupt changes of span or direction. Return first and last node indices."""
    along_deltas, across_deltas, span_deltas = np.diff(nodes)
    is_linked = chain_ids[1:] == chain_ids[:-1]
    is_linked &= np.abs(across_deltas) <= _MAX_SLOPE * along_deltas
    is_linked &= np.abs(span_deltas) <= 1 + 0.25 * np.minimum(nodes[2, 1:], nodes[2, :-1])
    turn_angles = np.abs(np.diff(np.arctan2(across_deltas, along_deltas)))
    is_corner = is_linked[1:] & is_linked[:-1]
    is_corner &= turn_angles * along_deltas[1:] > 1 + 0.15 * along_deltas[1:]
    is_linked[1:] &= ~is_corner
    is_linked[:-1] &= ~is_corner
    end_indices = np.flatnonzero(np.diff(is_linked, prepend=False, append=False))
    return end_indices[::2], end_indices[1::2]
