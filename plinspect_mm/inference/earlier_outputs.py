"""Recognize the files that plinspect wrote under an input directory."""

import re
from functools import cache
from pathlib import Path, PurePosixPath

from plinspect_mm.annotations.index import CONVERSION_RECORD
from plinspect_mm.errors import UsageError
from plinspect_mm.inference.atomic_directory import LOCK_NAME
from plinspect_mm.inference.output_files import (
    CROP_DIRECTORY,
    VIDEO_DIRECTORY,
    VIDEO_SUFFIX,
    get_default_names,
    list_output_names,
)
from plinspect_mm.inference.record_log import RESULTS_NAME, RecordLog

_OUTPUT_DIRECTORY = re.compile(r'(masks|overlays|thumbnails|frames|crops|videos)(-new(-\d+)?)?')
_CROP_NAME = re.compile(rf'{CROP_DIRECTORY}/.+/[0-9a-f]{{32}}\.jpg')
_FRAME_NAME = re.compile(r'frames/[^/]*-[0-9a-f]{8,}/\d+\.jpg')


class OutputFilter:
    """Finds the outputs of any output directory that is at or under `input_directory`.

    An input directory inside an output directory, such as `out/masks`, was named on purpose, so
    nothing in it counts. Nor do the frames of an input directory that `frames` wrote to, unless it
    is also the current `output_directory`.
    """

    def __init__(self, input_directory: Path, output_directory: Path) -> None:
        self._input_directory, self._output_directory = input_directory, output_directory
        self._list_recorded_outputs = cache(_list_recorded_outputs)
        self._is_converted_dataset = cache(
            lambda parts: input_directory.joinpath(*parts, CONVERSION_RECORD).exists()
        )

    def is_output(self, name: str) -> bool:
        """Return whether the file `name`, relative to the input directory, is an output."""
        parts = tuple(name.split('/'))
        return any(
            self._is_converted_dataset(parts[: depth + 1])
            or self._is_output_of(parts[:depth], parts[depth:])
            for depth in range(len(parts) - 1)
        )

    def _is_output_of(self, root_parts: tuple[str, ...], parts: tuple[str, ...]) -> bool:
        if not _OUTPUT_DIRECTORY.fullmatch(parts[0]):
            return False
        root, name = self._input_directory.joinpath(*root_parts), '/'.join(parts)
        is_video = parts[0].startswith(VIDEO_DIRECTORY) and name.endswith(VIDEO_SUFFIX)
        if is_video or _CROP_NAME.fullmatch(name):
            return (root / RESULTS_NAME).exists()
        if _FRAME_NAME.fullmatch(name):
            is_marked = (root / LOCK_NAME).exists() or (root / RESULTS_NAME).exists()
            return is_marked and (bool(root_parts) or root == self._output_directory)
        if name in self._list_recorded_outputs(root):
            return True
        # Without a record, only the complete set of files identifies an output.
        names = get_default_names(str(PurePosixPath(*parts[1:]).with_suffix(''))).values()
        return name in names and all((root / other).exists() for other in names)


def _list_recorded_outputs(directory: Path) -> set[str]:
    try:
        records = RecordLog(directory).records.values()
    except UsageError, OSError:  # another program's results.jsonl
        return set()
    return {name for record in records for name in list_output_names(record)}
