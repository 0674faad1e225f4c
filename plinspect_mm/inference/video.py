"""Save the selected frames of a video as JPEG files."""

import zlib
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

from plinspect_mm.errors import BadImageError
from plinspect_mm.inference.frame_selection import FALLBACK_INTERVAL_SECONDS, select_frames
from plinspect_mm.inference.motion import Motion, convert_to_upright_pixels
from plinspect_mm.inference.video_reader import Frame, VideoReader
from plinspect_mm.utils.notices import format_count, print_notice


@dataclass(frozen=True)
class SavedFrame:
    """A frame file: its POSIX path relative to the output directory, and its time in seconds."""

    relative_path: str
    time: float


@dataclass(frozen=True)
class SavedVideo:
    """The saved frames of a video, and an error message if any of its data was lost.

    Attributes:
        steps: (N, 2) result of `convert_to_upright_pixels` for each decoded frame. It is NaN for
            the first frame, and for the first after a lost span.
    """

    frames: list[SavedFrame]
    error: str | None
    steps: np.ndarray


def save_video_frames(
    video_path: Path, write_file: Callable[[str, bytes], object], overlap: float
) -> SavedVideo:
    """Select frames of a video by their overlap, and save them upright.

    Args:
        video_path: The video file.
        write_file: Called with `frames/STEM-CHECKSUM/INDEX.jpg` and the JPEG data of each frame.
        overlap: The fraction of their area that consecutive saved frames have in common.

    Returns:
        The saved frames, including those before and after any damage, and the error if any.
    """
    reader, fallback_count = VideoReader(video_path), 0
    saved_frames: list[SavedFrame] = []
    step_values = array('d')  # four per frame

    def add_step(frame: Frame, motion: Motion) -> None:
        a, b = convert_to_upright_pixels(motion, frame)
        step_values.extend([np.nan] * (4 * frame.index - len(step_values)))
        step_values.extend([a.real, a.imag, b.real, b.imag])

    def build_result(error: str | None) -> SavedVideo:
        last_index = int(Path(saved_frames[-1].relative_path).stem) if saved_frames else 0
        step_values.extend([np.nan] * (4 * (last_index + 1) - len(step_values)))
        return SavedVideo(saved_frames, error, np.array(step_values).view(complex).reshape(-1, 2))

    try:
        directory = f'frames/{video_path.stem}-{_compute_checksum(video_path):08x}'
        # Motion is unknown across a lost span, so the selection restarts after each one.
        for _, segment in groupby(reader, lambda frame: frame.segment_index):
            for frame, is_fallback in select_frames(segment, overlap, add_step):
                relative_path = f'{directory}/{frame.index:06}.jpg'
                write_file(relative_path, cv2.imencode('.jpg', frame.to_bgr())[1].tobytes())
                saved_frames.append(SavedFrame(relative_path, round(frame.time, 3)))
                fallback_count += is_fallback
    except BadImageError as error:
        return build_result(str(error))
    if fallback_count:
        print_notice(
            video_path,
            f'too little texture to measure motion: selected '
            f'{format_count(fallback_count, "frame")} by time, '
            f'one per {FALLBACK_INTERVAL_SECONDS:g} s',
        )
    return build_result(reader.error)


def _compute_checksum(path: Path) -> int:
    """Return a CRC-32 of the file's size and first MiB, since cameras reuse file names."""
    try:
        with path.open('rb') as file:
            return zlib.crc32(file.read(2**20), path.stat().st_size % 2**32)
    except OSError as error:
        raise BadImageError(error.strerror) from error
