"""`results.jsonl`: an append-only log of records that is compacted at the end of a run."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import override

from plinspect_mm.inference.atomic_directory import is_inner_path
from plinspect_mm.inference.json_lines_log import JsonLinesLog
from plinspect_mm.inference.output_files import OUTPUT_TYPES, list_crop_names
from plinspect_mm.structures.prediction import Record
from plinspect_mm.utils.hashing import hash_values

FORMAT_VERSION = 2
RESULTS_NAME = 'results.jsonl'


def get_error_id(source: str) -> str:
    """Return the id of the error record of `source`. A failed input is identified by its path."""
    return hash_values('error', source)


def has_records(directory: Path) -> bool:
    """Return whether `directory` has a `results.jsonl` that starts as plinspect's do."""
    with suppress(OSError), (directory / RESULTS_NAME).open('rb') as file:
        line = file.readline()
        return b'"version"' in line and b'"source"' in line
    return False


class RecordLog(JsonLinesLog):
    """The records of an output directory, by `id`.

    A later line supersedes the line with the same `id`, and those listed under its `replaces`.
    """

    def __init__(self, directory: Path) -> None:
        super().__init__(
            directory / RESULTS_NAME,
            f'a plinspect record of version 1 to {FORMAT_VERSION}: choose another output directory',
        )

    def find_by_source(self, source: str) -> list[Record]:
        """Return the records whose `source` is `source`."""
        records = map(self.records.get, list(self._ids_by_source.get(source, ())))
        return [record for record in records if record and record['source'] == source]

    @override
    def _clear_entries(self) -> None:
        self.records: dict[str, Record] = {}
        self._ids_by_source: dict[str, dict[str, None]] = defaultdict(dict)

    @override
    def _add_entry(self, entry: Record) -> None:
        record = _validate_record(entry)
        for record_id in record.pop('replaces', ()):
            self.records.pop(record_id, None)
        self.records[record['id']] = record
        self._ids_by_source[record['source']][record['id']] = None


def _validate_record(record: Record) -> Record:
    if record['version'] == 1:
        record = _upgrade_version_1(record)
    names = [record[key] for key in OUTPUT_TYPES if key in record]
    names += [*list_crop_names(record), *record.get('labelme_baselines', ())]
    if record['version'] != FORMAT_VERSION or not all(map(is_inner_path, names)):
        raise ValueError(record)
    if not (record['id'] and record['source']):
        raise ValueError(record)
    return record


def _upgrade_version_1(record: Record) -> Record:
    """Give a record a provisional id. It has no `content_hash` until its image is seen again."""
    own_id, other_id = hash_values('version 1', record['source']), get_error_id(record['source'])
    if 'error' in record:
        own_id, other_id = other_id, own_id
    # Version 1 kept one record per source, whether or not it was an error.
    return record | {'version': FORMAT_VERSION, 'id': own_id, 'replaces': [other_id]}
