"""Find the LabelMe files of an output directory that the user saved."""

import os
import posixpath
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from plinspect_mm.inference.labelme_edits import LabelMeEdit, read_edit
from plinspect_mm.inference.output_files import is_labelme_directory
from plinspect_mm.inference.result_store import get_baseline, get_outputs
from plinspect_mm.structures.prediction import Record
from plinspect_mm.utils.hashing import hash_file
from plinspect_mm.visualization.labelme import has_predictions, read_image_path

type FileState = tuple[int, int, int]  # the inode, size and modification time


class LabelMeScanner:
    """Tracks the files under `labelme/` and its alternatives by their metadata.

    LabelMe creates another file for an image whose file it does not find, as when it was opened on
    a subdirectory. Such a file belongs to the record whose source its `imagePath` names. A copy of
    a file with predictions belongs to none, since a backup would restore the deleted shapes.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._states: dict[str, FileState] = {}
        self._created_names: dict[str, list[str]] = {}  # by record id

    def scan_files(self, records: Collection[Record]) -> None:
        """Read the metadata of all files, and assign those that no record names."""
        self._states = {
            name: state
            for path in self._directory.glob('labelme*/')
            if is_labelme_directory(path.name)
            for name, state in _walk_json_files(str(path), path.name)
        }
        self._created_names = {}
        recorded_names = {name for record in records for name in _list_recorded_names(record)}
        if not (other_names := sorted(self._states.keys() - recorded_names)):
            return
        ids_by_path = {
            os.path.realpath(self._directory / source): record['id']
            for record in records
            if not record.get('source_replaced')
            for source in (record['source'], *record.get('copies', ()))
        }
        for name in other_names:
            with suppress(OSError, ValueError):
                content = (path := self._directory / name).read_bytes()
                if has_predictions(content):
                    continue
                image_path = path.parent / (read_image_path(content) or '')
                if record_id := ids_by_path.get(os.path.realpath(image_path)):
                    self._created_names.setdefault(record_id, []).append(name)

    def get_file_states(self, record: Record) -> dict[str, FileState]:
        """Return the metadata of each existing file of `record`, as of the last scan."""
        names = [*_list_recorded_names(record), *self._created_names.get(record['id'], ())]
        return {name: self._states[name] for name in names if name in self._states}

    def read_edits(self, record: Record) -> list[LabelMeEdit]:
        """Return the edits of the files of `record`, in the order in which they apply."""
        edits = []
        for name in self.get_file_states(record):
            baseline = record.get('labelme_baselines', {}).get(name, {})
            if name == record['labelme']:
                with suppress(OSError):  # `read_edit` reports it
                    if hash_file(self._directory / name) == get_outputs(record)['labelme'].checksum:
                        continue
                baseline = get_baseline(record)
            edits.append(read_edit(self._directory, name, baseline))
        return edits


def _list_recorded_names(record: Record) -> list[str]:
    return [*record.get('labelme_baselines', ()), record['labelme']] if 'labelme' in record else []


def _walk_json_files(path: str, name: str) -> Iterator[tuple[str, FileState]]:
    with os.scandir(path) as entries:
        for entry in entries:
            entry_name = posixpath.join(name, entry.name)
            with suppress(FileNotFoundError):  # replaced or deleted by another process
                if entry.is_dir(follow_symlinks=False):
                    yield from _walk_json_files(entry.path, entry_name)
                elif entry.name.endswith('.json'):
                    status = entry.stat()
                    yield entry_name, (status.st_ino, status.st_size, status.st_mtime_ns)
