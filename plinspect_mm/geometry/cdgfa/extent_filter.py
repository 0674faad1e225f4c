"""Opt-in filters on a wire's length and on whether its ends reach the image border."""

from collections.abc import Sequence

import numpy as np

from plinspect_mm.geometry.cdgfa.settings import FitSettings, compute_length_scale
from plinspect_mm.geometry.cdgfa.trace import Trace

_BORDER_DISTANCE = 60  # an end point this close reaches the border, in 4K pixels


def filter_by_extent(
    traces: Sequence[Trace], image_shape: tuple[int, ...], settings: FitSettings
) -> list[Trace]:
    """Apply `min_inner_length` and `min_longest`. At their default of 0, every trace is kept.

    Returns:
        The traces that pass `min_inner_length`, or no trace if none of them passes `min_longest`.
    """
    length_scale = compute_length_scale(image_shape)
    kept_traces, has_long_trace = [], False
    for trace in traces:
        ends_xy = trace.to_xy(trace.along[[0, -1]], trace.across[[0, -1]])
        border_distances = np.hstack([ends_xy, image_shape[::-1] - ends_xy]).min(1)
        border_end_count = int(
            np.count_nonzero(border_distances < _BORDER_DISTANCE * length_scale + trace.width)
        )
        length = trace.length / length_scale
        if border_end_count or length >= settings.min_inner_length:
            kept_traces.append(trace)
            # A wire between two borders passes at any length, since it may cut across a corner.
            has_long_trace |= length >= (2 - border_end_count) * settings.min_longest
    return kept_traces if has_long_trace else []
