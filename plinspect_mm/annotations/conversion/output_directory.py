"""Replace the files of a previous conversion, and no others."""

import json
import zlib
from pathlib import Path

from plinspect_mm.annotations.index import CONVERSION_RECORD
from plinspect_mm.errors import UsageError

_RECORD_VERSION = 1


def find_previous_files(output_directory: Path) -> list[Path]:
    """Return the files that a previous conversion wrote to `output_directory`.

    Raises:
        UsageError: If `convert` did not write the directory, or one of its files was edited.
    """
    if not output_directory.exists() or (
        output_directory.is_dir() and not any(output_directory.iterdir())
    ):
        return []
    try:
        record = json.loads((output_directory / CONVERSION_RECORD).read_bytes())
        checksums = {output_directory / name: crc for name, crc in record['files'].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(
            f'{output_directory} exists, and convert did not write it: choose another --out'
        ) from error
    paths = [x for x in checksums if x.is_file() and x.resolve().is_relative_to(output_directory)]
    for path in paths:
        if _compute_checksum(path) != checksums[path]:
            raise UsageError(f'{path} was edited: move it away, or choose another --out')
    return paths


def publish_files(
    staging_directory: Path, output_directory: Path, previous_files: list[Path]
) -> None:
    """Move the staged files into `output_directory`, in place of `previous_files`."""
    files = {
        path.relative_to(staging_directory).as_posix(): path
        for path in staging_directory.rglob('*')
        if path.is_file()
    }
    for path in {output_directory / name for name in files}.difference(previous_files):
        if path.exists():
            raise UsageError(f'{path} would be overwritten, and convert did not write it')
    checksums = {name: _compute_checksum(path) for name, path in files.items()}
    for path in previous_files:
        path.unlink()
    output_directory.mkdir(exist_ok=True)
    record = {'version': _RECORD_VERSION, 'files': checksums}
    (output_directory / CONVERSION_RECORD).write_text(json.dumps(record))
    for name, path in files.items():
        (output_directory / name).parent.mkdir(parents=True, exist_ok=True)
        path.replace(output_directory / name)


def _compute_checksum(path: Path) -> int:
    return zlib.crc32(path.read_bytes())
