"""Keep the paths in records valid when inputs or the output directory move."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from plinspect_mm.inference.record_log import get_error_id
from plinspect_mm.inference.result_store import ResultStore
from plinspect_mm.inference.sources import get_relative_path
from plinspect_mm.structures.prediction import Record
from plinspect_mm.utils.hashing import hash_file, hash_values
from plinspect_mm.utils.notices import format_count, print_notice


def read_file_state(path: Path) -> str | None:
    """Return a hash of the file's metadata that any write changes, or None if it is unreadable."""
    try:
        status = path.stat()
    except OSError:
        return None
    return hash_values(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def resolve_source(directory: Path, source: str) -> Path:
    """Return the absolute path of a record's `source`, without following symbolic links."""
    return Path(os.path.normpath(directory / source))


def has_content(path: Path, content_hash: str | None) -> bool:
    """Return whether `path` is a readable file with `content_hash`."""
    with suppress(OSError):
        return hash_file(path) == content_hash
    return False


def update_location(store: ResultStore, record: Record, location: Record) -> Record:
    """Return `record` with the keys of `location`, and its other existing paths as `copies`."""
    earlier_paths = [
        source for source in record.get('copies', ()) if resolve_source(store.path, source).exists()
    ]
    if record['source'] != location['source']:
        file_state = read_file_state(resolve_source(store.path, record['source']))
        if file_state and file_state == record.get('file_state'):
            earlier_paths.append(record['source'])
    updated = record | location
    updated.pop('source_replaced', None)
    updated['copies'] = sorted({*location.get('copies', ()), *earlier_paths} - {location['source']})
    if not updated['copies']:
        del updated['copies']
    return updated


def rebase_sources(store: ResultStore, previous_directory: Path) -> None:
    """Update the paths that broke when the output directory moved from `previous_directory`."""

    def rebase_path(source: str) -> str:
        path = resolve_source(previous_directory, source)
        is_broken = not resolve_source(store.path, source).exists() and path.exists()
        return get_relative_path(path, store.path) if is_broken else source

    for record in list(store.log.records.values()):
        rebased = record | {
            key: rebase_path(record[key]) for key in ('source', 'video') if key in record
        }
        if 'copies' in record:
            rebased['copies'] = list(map(rebase_path, record['copies']))
        if rebased == record:
            continue
        if 'error' in record:
            new_id = get_error_id(rebased['source'])
            store.log.append(rebased | {'id': new_id, 'replaces': [record['id']]})
        else:
            store.save_record(rebased, record)


def detach_replaced_sources(store: ResultStore, ids_by_source: Mapping[str, str]) -> None:
    """Unlink records from the paths that now hold other images. Call it within `synchronize`.

    Such a record moves to a copy of its image, or else gets `source_replaced`.

    Args:
        ids_by_source: The id of the image that this run found at each path.
    """
    replaced_count = 0
    for record in list(store.log.records.values()):
        if 'error' in record:
            continue
        paths = [record['source'], *record.get('copies', ())]
        valid_paths = [path for path in paths if ids_by_source.get(path) in (None, record['id'])]
        if valid_paths == paths or record.get('source_replaced'):
            continue
        source = record['source']
        if source not in valid_paths:
            valid_paths = [
                path
                for path in valid_paths
                if has_content(resolve_source(store.path, path), record.get('content_hash'))
            ]
        updated = {key: value for key, value in record.items() if key != 'copies'}
        if valid_paths:
            updated['source'], *copies = valid_paths
            updated |= {'copies': copies} if copies else {}
        else:
            updated['source_replaced'] = True
            replaced_count += 1
        store.save_record(updated, record)
    if replaced_count:
        print_notice(
            store.log.path,
            f'kept the results of {format_count(replaced_count, "image")} whose path now holds '
            'another image. Run again on the original files to relink their LabelMe files',
        )


def find_obsolete_errors(store: ResultStore, records: list[Record]) -> list[str]:
    """Return the ids of earlier error records that this run's `records` supersede.

    Those are the errors of a path that now succeeds, and of a failed file that has moved.
    """
    current_ids = {record['id'] for record in records}
    read_paths = {
        path
        for record in records
        if 'error' not in record
        for path in (record['source'], record.get('video'))
    }
    failed_names = {PurePosixPath(record['source']).name for record in records if 'error' in record}
    return [
        record['id']
        for record in store.log.records.values()
        if 'error' in record and record['id'] not in current_ids
        if record['source'] in read_paths
        or (
            PurePosixPath(record['source']).name in failed_names
            and not resolve_source(store.path, record['source']).exists()
        )
    ]
