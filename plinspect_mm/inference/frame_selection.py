"""Select video frames so that consecutive ones overlap by a given fraction."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from plinspect_mm.inference.motion import Motion, compute_overlap, estimate_motion
from plinspect_mm.inference.video_reader import Frame

FALLBACK_INTERVAL_SECONDS = 1.0  # between selected frames while no motion can be measured
_EXTRAPOLATION_SECONDS = 0.25  # the last measured motion is reused this long, as in motion blur


def select_frames(
    frames: Iterable[Frame], overlap: float, on_step: Callable[[Frame, Motion], None]
) -> Iterator[tuple[Frame, bool]]:
    """Select the first frame, and then each whose overlap with the last is nearest to `overlap`.

    Args:
        frames: Consecutive frames.
        overlap: The target fraction, in (0, 1).
        on_step: Called with each frame but the first, and its motion since the previous one.

    Yields:
        Each selected frame, and whether it was selected by time because no motion was measurable.
    """
    frames_with_motion = estimate_motion(frames)
    if (first := next(frames_with_motion, None)) is None:
        return
    previous_frame = first[0]
    yield previous_frame, False
    step, measurement_time = np.eye(3), -np.inf
    # These three are relative to the last selected frame.
    motion, current_overlap, unmeasured_seconds = np.eye(3), 1.0, 0.0
    for frame, measured_step in frames_with_motion:
        if measured_step is not None:
            step, measurement_time = measured_step, frame.time
        elif frame.time - measurement_time > _EXTRAPOLATION_SECONDS:
            step = np.eye(3)
            unmeasured_seconds += frame.time - previous_frame.time
        on_step(frame, step)
        motion = step @ motion
        previous_overlap, current_overlap = current_overlap, compute_overlap(motion, frame.size_wh)
        is_previous_nearer = previous_overlap - overlap < overlap - current_overlap
        if current_overlap < overlap and previous_overlap < 1 and is_previous_nearer:
            yield previous_frame, False
            motion, unmeasured_seconds = step, 0.0
            current_overlap = compute_overlap(motion, frame.size_wh)
        if current_overlap < overlap or unmeasured_seconds > FALLBACK_INTERVAL_SECONDS - 1e-6:
            yield frame, current_overlap >= overlap
            motion, current_overlap, unmeasured_seconds = np.eye(3), 1.0, 0.0
        previous_frame = frame
