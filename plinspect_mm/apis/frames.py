"""`plinspect frames`: save the frames of videos that `run` would inspect."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from plinspect_mm.inference.atomic_directory import AtomicDirectory
from plinspect_mm.inference.frame_extraction import (
    FRAMES_DIRECTORY,
    expand_videos,
    validate_overlap,
)
from plinspect_mm.inference.sources import (
    VIDEO_SUFFIXES,
    SkippedFiles,
    Source,
    find_sources,
)
from plinspect_mm.paths import AnyPath
from plinspect_mm.utils.notices import format_count


@dataclass(frozen=True)
class FramesSummary:
    """The result of `frames`. Its string is the command's output.

    Attributes:
        sources: The saved frames, and each video that lost data, with an `error` detail.
        directory: The directory that holds a subdirectory of frames for each video.
        skipped: The files that were found and not read.
    """

    sources: list[Source]
    directory: Path
    skipped: SkippedFiles

    @property
    def failed(self) -> list[Source]:
        """The videos that could not be read completely."""
        return [source for source in self.sources if 'error' in source.details]

    def __str__(self) -> str:
        errors = [f'{video.path}: {video.details["error"]}' for video in self.failed]
        total = format_count(len(self.sources) - len(errors), 'frame')
        return '\n'.join([*errors, f'{total} in {self.directory}', *self.skipped.format_lines()])


def frames(
    videos: AnyPath | Iterable[AnyPath], out: AnyPath, *, overlap: float = 0.6
) -> FramesSummary:
    """Save the frames that `run` would inspect under `out/frames`.

    Args:
        videos: Files, and directories to search.
        overlap: The fraction that consecutive saved frames have in common.
    """
    validate_overlap(overlap)
    directory = AtomicDirectory(Path(out))
    sources, skipped = find_sources(videos, VIDEO_SUFFIXES, directory.path)
    saved = expand_videos(sources, directory, overlap)
    return FramesSummary(saved, directory.path / FRAMES_DIRECTORY, skipped)
