"""Estimate the motion between consecutive video frames from sparse optical flow.

Motion is a similarity transform, stored as a (3, 3) matrix in coordinates in which the frame's long
side has length 1. It is measured once per interval of several frames and interpolated in between.
The interval shrinks when the motion is fast or changes.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice

import cv2
import numpy as np

from plinspect_mm.inference.video_reader import Frame

_WORKING_SIDE = 480
_MIN_TRACK_COUNT = 12
_MAX_INTERVAL_FRAMES = 8  # also bounds the number of decoded frames in memory
_TARGET_DISPLACEMENT = 0.08  # per interval
_MAX_PREDICTION_ERROR = 0.02  # an interval that deviates more from constant velocity is split

type Motion = np.ndarray


class _Sample:
    """A frame with a lazily computed grayscale image."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame

    @cached_property
    def gray(self) -> np.ndarray:
        return self.frame.to_gray(_WORKING_SIDE)


def estimate_motion(frames: Iterable[Frame]) -> Iterator[tuple[Frame, Motion | None]]:
    """Yield each frame with the motion since the previous one, or None if it is not measurable."""
    samples = map(_Sample, frames)
    if (previous := next(samples, None)) is None:
        return
    yield previous.frame, None
    step: Motion | None = np.eye(3)
    frame_count = 1
    while interval := list(islice(samples, frame_count)):
        steps = _estimate_steps([previous, *interval], step)
        yield from zip((sample.frame for sample in interval), steps, strict=True)
        previous, step = interval[-1], steps[-1]
        speed = 0 if step is None else _compute_distance(step, np.eye(3))
        max_frame_count = min(2 * frame_count, _MAX_INTERVAL_FRAMES)
        frame_count = int(np.clip(_TARGET_DISPLACEMENT / (speed + 1e-9), 1, max_frame_count))


def compute_overlap(motion: Motion, size_wh: tuple[int, int]) -> float:
    """Return the intersection of a frame and its moved copy, as a fraction of the larger one."""
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32) * np.array(size_wh, np.float32)
    scale = max(size_wh)
    moved_corners = cv2.perspectiveTransform(corners[None] / scale, motion)[0] * scale
    intersection, _ = cv2.intersectConvexConvex(corners, moved_corners)
    return intersection / max(cv2.contourArea(corners), cv2.contourArea(moved_corners))


def convert_to_upright_pixels(motion: Motion, frame: Frame) -> tuple[complex, complex]:
    """Return `a` and `b` of the same motion as z -> a z + b, for upright pixels z = x + iy."""
    width, height = frame.size_wh
    a, b = complex(*motion[:2, 0]), complex(*motion[:2, 2]) * max(width, height)
    # Where the rotation moves the top left corner.
    origin = (0, 1j * width, complex(width, height), height)[frame.quarter_turns]
    return a, (-1j) ** frame.quarter_turns * b + (1 - a) * origin


def _estimate_steps(samples: Sequence[_Sample], last_step: Motion | None) -> list[Motion | None]:
    """Return the motion of each consecutive pair in `samples`, given that of the pair before."""
    step_count = len(samples) - 1
    if step_count == 1:
        return [_measure_motion(samples[0].gray, samples[1].gray)]
    if last_step is None:
        if _measure_motion(samples[-2].gray, samples[-1].gray) is None:  # still featureless
            return [None] * step_count
    elif (motion := _measure_motion(samples[0].gray, samples[-1].gray)) is not None:
        predicted = np.linalg.matrix_power(last_step, step_count)
        if _compute_distance(motion, predicted) <= _MAX_PREDICTION_ERROR:
            return [_compute_root(motion, step_count)] * step_count
    middle = step_count // 2
    steps = _estimate_steps(samples[: middle + 1], last_step)
    return steps + _estimate_steps(samples[middle:], steps[-1])


def _measure_motion(source: np.ndarray, target: np.ndarray) -> Motion | None:
    """Return the transform between two gray images, or None if too few features can be tracked."""
    corners = cv2.goodFeaturesToTrack(source, 200, 0.01, 8)
    if corners is None or source.shape != target.shape:
        return None
    tracked, status, _ = cv2.calcOpticalFlowPyrLK(
        source, target, corners, corners.copy(), maxLevel=4
    )
    returned, reverse_status, _ = cv2.calcOpticalFlowPyrLK(
        target, source, tracked, tracked.copy(), maxLevel=4
    )
    # The forward-backward check rejects the corners that sensor noise produces.
    is_valid = (status & reverse_status).ravel().astype(bool)
    is_valid &= abs(returned - corners).max(-1).ravel() < 0.5
    if is_valid.sum() < _MIN_TRACK_COUNT:
        return None
    matrix, inliers = cv2.estimateAffinePartial2D(
        corners[is_valid], tracked[is_valid], None, cv2.RANSAC, 1
    )
    if matrix is None or inliers.sum() < max(_MIN_TRACK_COUNT, 0.2 * len(corners)):
        return None
    return np.vstack([matrix / [1, 1, max(source.shape)], [0, 0, 1]])


def _compute_root(motion: Motion, step_count: int) -> Motion:
    """Return the similarity transform that gives `motion` when applied `step_count` times."""
    # As a complex function the transform is z -> a z + b.
    a = complex(*motion[:2, 0]) ** (1 / step_count)
    b = complex(*motion[:2, 2]) / sum(a**power for power in range(step_count))
    return np.array([[a.real, -a.imag, b.real], [a.imag, a.real, b.imag], [0, 0, 1]])


def _compute_distance(motion_a: Motion, motion_b: Motion) -> float:
    """Return the largest distance between where two transforms map a corner of the unit square."""
    corners = np.array([[0, 1, 1, 0], [0, 0, 1, 1], [1, 1, 1, 1]])
    return float(np.linalg.norm((motion_a - motion_b) @ corners, axis=0).max())
