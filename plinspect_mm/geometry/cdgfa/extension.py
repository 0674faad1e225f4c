"""Extend one wire by appending the fragments that match its extrapolated center line."""

from dataclasses import dataclass

import numpy as np

from plinspect_mm.geometry.cdgfa.fragments import Fragments
from plinspect_mm.geometry.cdgfa.settings import compute_length_scale
from plinspect_mm.geometry.cdgfa.trace import sample_nearest

NODE_SPACING = 16  # in 4K pixels
_DECAY_LENGTH = 160.0  # a node this many 4K pixels before the end has weight 1/e in the fit
_CURVATURE_PENALTY = 0.3  # ridge term that keeps the fit of a short or noisy wire straight
_BASE_ERROR_RATE = 0.02  # tolerated extrapolation error, in pixels per scan line
_PROBE_NODE_OFFSET = 5  # a fragment's direction and width are checked this many nodes into it


@dataclass(frozen=True)
class _Extrapolation:
    """A parabola that predicts the center line beyond the scan line `end`."""

    end: float
    offset: float
    slope: float
    curvature: float
    span: float
    error_rate: float

    def predict_across(self, along: np.ndarray) -> np.ndarray:
        distances = along - self.end
        return self.offset + distances * (self.slope + distances * self.curvature)


class WireExtender:
    """Extends wires in one direction of one scan.

    Args:
        mask: (H, W) boolean mask.
        fragments: The F fragments of the scan.
        is_unassigned: (F,) flags of the fragments that belong to no wire yet. Updated in place.
        sign: 1 to extend toward higher scan lines, or -1 toward lower ones. Internally `along`
            is multiplied by `sign`, so that both directions use the same code.
        max_gap: Longest gap to bridge, in 4K pixels.
    """

    def __init__(
        self,
        mask: np.ndarray,
        fragments: Fragments,
        is_unassigned: np.ndarray,
        sign: int,
        max_gap: float,
    ) -> None:
        self.mask = mask
        self.is_steep = fragments.is_steep
        self.is_unassigned = is_unassigned
        self.sign = sign
        self.length_scale = compute_length_scale(mask.shape)
        self.max_gap = max_gap * self.length_scale
        self.nodes = fragments.nodes * [[sign], [1], [1]]
        first_indices, last_indices = fragments.first_indices, fragments.last_indices
        self.entry_indices, self.exit_indices = (first_indices, last_indices)[::sign]
        probe_offsets = np.minimum(last_indices - first_indices, _PROBE_NODE_OFFSET)
        probe_indices = self.entry_indices + sign * probe_offsets
        self.order = np.argsort(self.nodes[0, self.entry_indices])
        # (3, 2, F): the entry node and the probe node of each fragment, sorted by entry.
        self.key_nodes = self.nodes[:, [self.entry_indices[self.order], probe_indices[self.order]]]

    def extend(self, nodes: np.ndarray) -> tuple[np.ndarray, list[int]]:
        """Append matching fragments to the (3, N) `nodes` of a wire until none is left.

        Returns:
            The (3, M) nodes of the extended wire, and the indices of the appended fragments.
        """
        nodes = nodes[:, :: self.sign] * [[self.sign], [1], [1]]
        fragment_indices = []
        while True:
            extrapolation = self._fit_extrapolation(nodes)
            covered_lines = np.empty(0)
            index = self._find_best_fragment(extrapolation, extrapolation.end)
            if index is None:
                # The wire may continue through a crossing or a bundle, which has no fragments.
                covered_lines = self._find_covered_lines(extrapolation)
                if len(covered_lines) > NODE_SPACING * self.length_scale:
                    index = self._find_best_fragment(extrapolation, covered_lines[-1])
            if index is None:
                break
            self.is_unassigned[index] = False
            fragment_indices.append(index)
            node_indices = np.arange(
                self.entry_indices[index], self.exit_indices[index] + self.sign, self.sign
            )
            nodes = np.concatenate([nodes, self.nodes[:, node_indices]], axis=1)

        tail_along = covered_lines[:: -2 * NODE_SPACING][::-1]
        tail_span = np.full(len(tail_along), extrapolation.span)
        tail_nodes = [tail_along, extrapolation.predict_across(tail_along), tail_span]
        nodes = np.concatenate([nodes, tail_nodes], axis=1)
        return (nodes * [[self.sign], [1], [1]])[:, :: self.sign], fragment_indices

    def _fit_extrapolation(self, nodes: np.ndarray) -> _Extrapolation:
        """Fit a parabola to the last nodes by exponentially weighted ridge regression."""
        along, across, span = nodes[:, -40:]
        decay_length = max(_DECAY_LENGTH * self.length_scale, 40)
        positions = (along - along[-1]) / decay_length
        design = np.vander(positions, 3, increasing=True)
        weighted_design = design.T * np.exp(positions)
        gram = weighted_design @ design
        gram[2, 2] += _CURVATURE_PENALTY
        gram[1, 1] += 1e-9
        offset, slope, curvature = np.linalg.solve(gram, weighted_design @ across).tolist()
        return _Extrapolation(
            end=along[-1],
            offset=offset,
            slope=slope / decay_length,
            curvature=curvature / decay_length**2,
            span=weighted_design[0] @ span / gram[0, 0],
            error_rate=_BASE_ERROR_RATE + 2 / (along[-1] - along[0] + 1),
        )

    def _find_best_fragment(self, extrapolation: _Extrapolation, gap_start: float) -> int | None:
        """Return the best matching unassigned fragment within `max_gap` of `gap_start`, if any."""
        length_per_line = (1 + extrapolation.slope**2) ** 0.5
        search_end = (
            gap_start
            + self.max_gap / length_per_line
            + 2 * extrapolation.span
            + NODE_SPACING * self.length_scale
        )
        start, stop = self.key_nodes[0, 0].searchsorted((extrapolation.end + 0.5, search_end))
        if start == stop:
            return None
        along, across, span = self.key_nodes[:, :, start:stop]
        distances = along - extrapolation.end
        residuals = across - extrapolation.predict_across(along)
        base_tolerance = length_per_line + 0.2 * extrapolation.span
        error_rate = extrapolation.error_rate * length_per_line**2
        # Each error is divided by its tolerance, so a match needs all three below 1.
        position_errors = np.abs(residuals[0]) / (base_tolerance + distances[0] * error_rate)
        direction_errors = np.abs(residuals[1] - residuals[0]) / (
            base_tolerance + (distances[1] - distances[0]) * (2 * error_rate)
        )
        span_errors = np.abs(np.log((span[0] + span[1] + 4) / (2 * extrapolation.span + 4))) / 0.45
        is_match = np.maximum(np.maximum(position_errors, direction_errors), span_errors) < 1
        is_match &= self.is_unassigned[self.order[start:stop]]
        if not is_match.any():
            return None
        costs = (
            position_errors**2
            + 0.5 * (direction_errors**2 + span_errors**2)
            + distances[0] * (3 / (search_end - extrapolation.end))
        )
        return int(self.order[start + np.where(is_match, costs, np.inf).argmin()])

    def _find_covered_lines(self, extrapolation: _Extrapolation) -> np.ndarray:
        """Return the consecutive scan lines in which the extrapolation stays on the mask."""
        line_count, line_length = self.mask.shape if self.is_steep else self.mask.shape[::-1]
        border = line_count - 1 if self.sign > 0 else 0
        # Most extrapolations leave the mask early, so a short range is tried first.
        for limit in (min(extrapolation.end + 64, border), border):
            along = np.arange(np.floor(extrapolation.end) + 1, limit + 1)
            across = extrapolation.predict_across(along)
            is_on_mask = sample_nearest(self.mask, self.is_steep, along * self.sign, across)
            is_on_mask &= (across > -1) & (across < line_length)
            if not is_on_mask.all():
                return along[: is_on_mask.argmin()]
        return along
