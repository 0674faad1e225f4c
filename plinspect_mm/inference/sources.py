"""Expand the files and directories of a call into a list of images and videos."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from plinspect_mm.errors import UsageError
from plinspect_mm.inference.earlier_outputs import OutputFilter
from plinspect_mm.paths import AnyPath
from plinspect_mm.utils.file_search import find_files
from plinspect_mm.utils.notices import format_count

VIDEO_SUFFIXES = frozenset({'.mp4', '.mov', '.m4v', '.avi', '.mkv', '.webm', '.mts', '.mpg'})
# Types that cannot be decoded, or only as their embedded preview. They are skipped even if named.
_RAW_AND_HEIF_SUFFIXES = frozenset({
    '.heic', '.heif', '.hif', '.dng', '.raw', '.arw', '.sr2', '.srf', '.cr2', '.cr3', '.crw',
    '.nef', '.nrw', '.orf', '.raf', '.rw2', '.rwl', '.pef', '.srw', '.x3f', '.3fr', '.fff',
    '.iiq', '.gpr', '.erf', '.kdc', '.dcr', '.mef', '.mos', '.mrw',
})  # fmt: skip
# The image and video types that a directory search counts as skipped. Logs and the like are not.
_UNSUPPORTED_SUFFIXES = _RAW_AND_HEIF_SUFFIXES | {
    '.avif', '.jxl', '.jp2', '.j2k', '.jxr', '.gif', '.psd', '.jfif', '.jpe', '.mpo', '.exr',
    '.hdr', '.tga', '.pbm', '.pgm', '.ppm', '.pnm', '.insp',
    '.wmv', '.flv', '.3gp', '.m2ts', '.mpeg', '.mxf', '.ogv', '.insv', '.h264', '.h265',
}  # fmt: skip


@dataclass(frozen=True)
class Source:
    """An input file.

    Attributes:
        path: Its absolute path.
        name: Its path relative to the input directory, or its file name.
        details: Keys for its record: `error`, or for a frame `video`, `time` and its telemetry.
    """

    path: Path
    name: str
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in VIDEO_SUFFIXES


@dataclass
class SkippedFiles:
    """The files that were found and not used: unsupported ones by type, and earlier outputs."""

    counts_by_type: Counter[str] = field(default_factory=Counter)
    output_count: int = 0

    def format_lines(self) -> list[str]:
        """Return one line for each reason to skip files that applied."""
        lines = []
        if counts := self.counts_by_type:
            details = ', '.join(f'{count} {name}' for name, count in sorted(counts.items()))
            lines.append(
                f'Skipped {format_count(counts.total(), "file")} of unsupported type: {details}'
            )
        if self.output_count:
            lines.append(f'Skipped {format_count(self.output_count, "earlier output file")}')
        return lines


def get_relative_path(path: Path, directory: Path) -> str:
    """Return `path` relative to `directory` in POSIX form, or absolute if on another drive."""
    is_same_drive = path.anchor == directory.anchor
    return (path.relative_to(directory, walk_up=True) if is_same_drive else path).as_posix()


def list_paths(paths: AnyPath | Iterable[AnyPath] | None) -> list[AnyPath]:
    """Return an argument that may be one path, several or None as a list."""
    return [paths] if isinstance(paths, str | PathLike) else list(paths or ())


def find_sources(
    inputs: AnyPath | Iterable[AnyPath], suffixes: frozenset[str], output_directory: Path
) -> tuple[list[Source], SkippedFiles]:
    """List each input file once, searching directories at any depth for `suffixes`.

    Raises:
        UsageError: An input does not exist, or a directory has no such file.
    """
    sources: dict[Path, Source] = {}
    unsupported_paths: set[Path] = set()
    output_paths: set[Path] = set()
    input_paths = [Path(path) for path in list_paths(inputs)]
    for input_path in input_paths:
        if not input_path.exists():
            raise UsageError(f'{input_path} does not exist')
        if not input_path.is_dir():
            path = input_path.parent.resolve() / input_path.name
            if path.suffix.lower() in _RAW_AND_HEIF_SUFFIXES:
                unsupported_paths.add(path)
            else:
                sources.setdefault(path, Source(path, path.name))
            continue
        directory = input_path.resolve()
        paths = find_files(directory)
        unsupported = [path for path in paths if path.suffix.lower() in _UNSUPPORTED_SUFFIXES]
        supported = [path for path in paths if path.suffix.lower() in suffixes]
        if not supported and not unsupported:
            raise UsageError(_format_no_inputs(suffixes, [input_path]))
        unsupported_paths.update(unsupported)
        output_filter = OutputFilter(directory, output_directory)
        for path in supported:
            name = path.relative_to(directory).as_posix()
            if output_filter.is_output(name):
                output_paths.add(path)
            else:
                sources.setdefault(path, Source(path, name))

    type_names = (path.suffix[1:].upper() for path in unsupported_paths - sources.keys())
    skipped = SkippedFiles(Counter(type_names), len(output_paths - sources.keys()))
    if not input_paths:
        raise UsageError('Expected at least one input file or directory')
    if not sources:
        messages = [_format_no_inputs(suffixes, input_paths), *skipped.format_lines()]
        raise UsageError('. '.join(messages))
    return list(sources.values()), skipped


def _format_no_inputs(suffixes: frozenset[str], input_paths: list[Path]) -> str:
    noun = 'videos' if suffixes == VIDEO_SUFFIXES else 'images'
    location = input_paths[0] if len(input_paths) == 1 else 'the inputs'
    return f'No {noun} ({", ".join(sorted(suffixes))}) in {location}'
