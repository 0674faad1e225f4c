"""Save the selected frames of videos in an output directory."""

import io
import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import filelock
import numpy as np

from plinspect_mm.errors import UsageError
from plinspect_mm.inference.atomic_directory import HIDDEN_PREFIX, AtomicDirectory
from plinspect_mm.inference.locations import read_file_state
from plinspect_mm.inference.sources import Source, get_relative_path
from plinspect_mm.utils.dji_srt import find_subtitle_file, read_frame_details
from plinspect_mm.utils.hashing import hash_file, hash_values
from plinspect_mm.utils.notices import format_count, print_notice
from plinspect_mm.version import __version__

FRAMES_DIRECTORY = 'frames'
MOTION_NAME = f'{HIDDEN_PREFIX}motion.npy'  # `SavedVideo.steps`, beside the frames of its video
_CHECKSUM_LENGTH = 16

type _Selection = dict[str, Any]  # `frames` as pairs of a path and a time, and `error`


def validate_overlap(overlap: float) -> None:
    """Raise `UsageError` unless `overlap` is a valid fraction."""
    if not 0 < overlap < 1:
        raise UsageError(f'--overlap must be in (0, 1), such as 0.6, got {overlap}')


def expand_videos(
    sources: Sequence[Source], directory: AtomicDirectory, overlap: float
) -> list[Source]:
    """Replace each video in `sources` with its frames, and then itself if it lost data.

    Processes with the same `directory` share the videos: each decodes those that no other has
    claimed, and then waits for the rest. Identical videos yield their frames once.
    """
    frames_by_video: dict[Path, list[Source]] = {}
    for blocking in (False, True):
        for source in sources:
            if source.is_video and source.path not in frames_by_video:
                video_source = get_relative_path(source.path, directory.path)
                with suppress(filelock.Timeout):
                    with directory.claim_key(f'video {video_source}', blocking):
                        selection = _load_selection(source.path, video_source, directory, overlap)
                    frames_by_video[source.path] = _list_frames(source, selection, directory.path)
    expanded: dict[Path, Source] = {}
    for source in sources:
        for item in frames_by_video.get(source.path, [source]):
            expanded.setdefault(item.path, item)
    return list(expanded.values())


def _list_frames(video: Source, selection: _Selection, directory: Path) -> list[Source]:
    times = [time for _, time in selection['frames']]
    video_source = get_relative_path(video.path, directory)
    sources = [
        Source(
            directory / name,
            f'{video.name}/{PurePosixPath(name).name}',
            {'video': video_source, 'time': time, **details},
        )
        for (name, time), details in zip(
            selection['frames'], _read_telemetry(video.path, times), strict=True
        )
    ]
    if selection['error']:
        sources.append(Source(video.path, video.name, {'error': selection['error']}))
    return sources


def _read_telemetry(video_path: Path, times: Sequence[float]) -> list[dict[str, Any]]:
    if path := find_subtitle_file(video_path):
        try:
            details = read_frame_details(path, times)
        except OSError as error:
            print_notice(path, f'no camera positions: {error.strerror}')
        else:
            if count := sum('camera_position' not in item for item in details):
                frames = f'{count} of {format_count(len(times), "frame")}'
                print_notice(path, f'no camera position for {frames}: no cue with a DJI GPS fix')
            return details
    return [{} for _ in times]


def _load_selection(
    video_path: Path, video_source: str, directory: AtomicDirectory, overlap: float
) -> _Selection:
    """Return the frames that an earlier call or another process saved, or else save them."""
    cache_name = f'{HIDDEN_PREFIX}selections/{hash_values(video_source)}.json'
    key = hash_values(__version__, read_file_state(video_path), float(overlap))
    with suppress(OSError, ValueError):
        selection = json.loads((directory.path / cache_name).read_bytes())
        paths = [directory.path / name for name, _ in selection['frames']]
        paths.append(paths[0].with_name(MOTION_NAME))
        if selection['key'] == key and all(map(Path.exists, paths)):
            return selection
    selection = _save_frames(video_path, directory, overlap) | {'key': key}
    if selection['frames'] and not selection['error']:  # a read error may be transient
        directory.write_file(cache_name, json.dumps(selection).encode())
    return selection


def _save_frames(video_path: Path, directory: AtomicDirectory, overlap: float) -> _Selection:
    from plinspect_mm.inference.video import save_video_frames  # PyAV imports slowly

    try:
        checksum = hash_file(video_path)[:_CHECKSUM_LENGTH]
    except OSError as error:
        return {'frames': [], 'error': error.strerror}

    @cache
    def resolve_directory(proposed_name: str) -> str:
        # The proposed checksum covers only the start of the file. Format version 1 used it.
        stem, _, version_1_checksum = proposed_name.rpartition('-')
        for suffix in (checksum, version_1_checksum):
            if matches := sorted(directory.path.glob(f'{FRAMES_DIRECTORY}/*-{suffix}')):
                return matches[0].name
        return f'{stem}-{checksum}'

    def resolve_name(proposed_name: str) -> str:
        path = PurePosixPath(proposed_name)
        return f'{FRAMES_DIRECTORY}/{resolve_directory(path.parent.name)}/{path.name}'

    def write_frame(proposed_name: str, content: bytes) -> None:
        with directory.lock:
            # An existing file is this same frame, possibly edited.
            if not (directory.path / (name := resolve_name(proposed_name))).exists():
                directory.write_file(name, content)

    saved = save_video_frames(video_path, write_frame, overlap)
    frames = [(resolve_name(frame.relative_path), frame.time) for frame in saved.frames]
    if frames:
        np.save(buffer := io.BytesIO(), saved.steps)
        motion_name = PurePosixPath(frames[0][0]).with_name(MOTION_NAME).as_posix()
        directory.write_file(motion_name, buffer.getvalue())
    return {'frames': frames, 'error': saved.error}
