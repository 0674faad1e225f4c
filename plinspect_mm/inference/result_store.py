"""The output directory: one record per image, and the files that belong to it."""

import json
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from plinspect_mm.inference.atomic_directory import HIDDEN_PREFIX, AtomicDirectory, FileChange
from plinspect_mm.inference.json_lines_log import encode_entry
from plinspect_mm.inference.output_files import (
    OUTPUT_TYPES,
    OutputFile,
    assign_stems,
    get_default_names,
    get_stem,
    has_outputs,
    list_used_names,
    plan_crop_writes,
    plan_write,
    print_edit_notice,
)
from plinspect_mm.inference.record_log import (
    FORMAT_VERSION,
    RESULTS_NAME,
    RecordLog,
    get_error_id,
)
from plinspect_mm.structures.prediction import KINDS, Record, get_uninspected_kinds
from plinspect_mm.utils.hashing import hash_bytes
from plinspect_mm.utils.notices import print_notice
from plinspect_mm.visualization.labelme import (
    encode_labelme,
    get_image_path,
    read_image_path,
    relink_labelme,
)

STATE_NAME = f'{HIDDEN_PREFIX}state.json'


class SupersededRecordError(Exception):
    """The record to update was replaced by another thread or process: look it up again."""


class ResultStore(AtomicDirectory):
    """Stores the record and the files of an image in one transaction.

    A record's `id` derives from the content of its image, so it survives moves and renames. Keys
    that the store does not know are carried over when a record is updated.

    Constructing a store only reads. To change a record, pass a copy to `save_record` while holding
    `claim_key` on its id.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.log = RecordLog(self.path)

    @contextmanager
    def synchronize(self) -> Iterator[None]:
        """Hold the lock, with the records up to date."""
        with self.lock:
            self.refresh()
            yield

    def refresh(self) -> None:
        """Read the records of other processes, and finish any pending transaction."""
        with self.lock, self.complete_transaction() as record:
            self.log.read_appended()
            if record:
                self.log.append(record)

    def commit(self, changes: Sequence[FileChange], record: Record | None = None) -> None:
        """Apply `changes` and append `record`, both or neither. Call it within `synchronize`."""
        self.begin_transaction(changes, record)
        self.refresh()

    def read_state(self) -> dict[str, Any] | None:
        """Return the directory's hidden settings, or None if they were never written."""
        path = self.path / STATE_NAME
        return json.loads(path.read_bytes()) if path.exists() else None

    def plan_state_write(self, state: Mapping[str, Any]) -> FileChange:
        """Return the change that replaces the directory's hidden settings."""
        return FileChange(STATE_NAME, json.dumps(state).encode(), self.hash_existing(STATE_NAME))

    def assign_stems(self, image_names: Sequence[str]) -> list[str]:
        """Return an unused stem for each name. Call it within `synchronize`."""
        used_stems = [get_stem(record) for record in self.log.records.values() if 'mask' in record]
        return assign_stems(self.path, image_names, used_stems)

    def save_error(self, record: Record) -> Record:
        """Store the error record of a source. Earlier findings for that path are kept."""
        error_id = get_error_id(record['source'])
        record = {'version': FORMAT_VERSION, 'id': error_id, **record}
        with self.synchronize():
            if self.log.records.get(error_id) != record:
                self.log.append(record)
        return record

    def save_record(
        self,
        record: Record,
        previous: Record | None,
        images: Mapping[str, bytes] | None = None,
        *,
        crops: Mapping[int, bytes] | None = None,
        stem: str | None = None,
        duplicates: Iterable[Record] = (),
    ) -> Record:
        """Store `record` with its files, and keep every file that the user edited.

        Args:
            previous: The record that `record` updates. Its id may differ.
            images: The encoded `mask`, `overlay` and `thumbnail`, or those of them to update.
            crops: The encoded crop of each defect, by its index in `fittings`.
            stem: For a new image, its stem from `assign_stems`.
            duplicates: Other records of the same image, to delete with their unedited files.

        Returns:
            `record`, with the names and checksums of its files.
        """
        with self.synchronize():
            if previous:
                if previous['id'] not in self.log.records:
                    raise SupersededRecordError(previous['id'])
                stem = get_stem(previous)
            elif not stem or has_outputs(self.path, stem):  # taken by a concurrent call
                (stem,) = self.assign_stems([record['image']])
            default_names = get_default_names(stem)
            outputs = get_outputs(previous) if previous else {}
            record = record | default_names | {key: output.name for key, output in outputs.items()}
            contents = dict(images or {}) | {'labelme': encode_labelme(record)}

            record['fittings'], changes = plan_crop_writes(record, previous, crops or {})
            if previous and 'labelme' in previous:
                changes += self._plan_relinks(previous, record)
                if self._is_only_relinked(previous, record):
                    outputs['labelme'] = OutputFile(
                        previous['labelme'], hash_bytes(contents['labelme'])
                    )
            for key, content in contents.items():
                outputs[key], writes = plan_write(
                    self, default_names[key], outputs.get(key), content
                )
                changes += writes
                if writes and outputs[key].name != default_names[key]:
                    print_edit_notice(self.path, default_names[key], outputs[key].name)
            record |= {key: output.name for key, output in outputs.items()}
            record['checksums'] = {key: outputs[key].checksum for key in sorted(outputs)}
            if previous and 'labelme' in previous:
                self._update_baselines(record, previous)

            replaced_ids = [previous['id']] if previous and previous['id'] != record['id'] else []
            for duplicate in duplicates:
                replaced_ids.append(duplicate['id'])
                for output in get_outputs(duplicate).values():
                    changes.append(FileChange(output.name, None, output.checksum))
            if replaced_ids:  # review decisions refer to them
                record['previous_ids'] = [*record.get('previous_ids', ()), *replaced_ids]
            self.commit(changes, record | ({'replaces': replaced_ids} if replaced_ids else {}))
        return record

    def _update_baselines(self, record: Record, previous: Record) -> None:
        """Keep in `record` the predictions that each superseded, edited LabelMe file began with.

        They tell a shape that the user deleted from one that only a later model predicts.
        """
        baselines = dict(record.pop('labelme_baselines', {}))
        checksum = get_outputs(previous)['labelme'].checksum
        if self.hash_existing(previous['labelme']) != checksum:
            baselines[previous['labelme']] = get_baseline(previous)
        baselines.pop(record['labelme'], None)
        if baselines := {
            name: baseline for name, baseline in baselines.items() if (self.path / name).exists()
        }:
            record['labelme_baselines'] = baselines

    def _is_only_relinked(self, previous: Record, record: Record) -> bool:
        """Return whether the LabelMe file was edited, and there are no new shapes to write."""
        existing_hash = self.hash_existing(previous['labelme'])
        is_edited = existing_hash not in (None, get_outputs(previous)['labelme'].checksum)
        return is_edited and all(previous[kind] == record[kind] for kind in KINDS)

    def _plan_relinks(self, previous: Record, record: Record) -> list[FileChange]:
        """Return the changes that point the image's edited LabelMe files to its new path."""
        changes = []
        checksum = get_outputs(previous)['labelme'].checksum
        for name in list_used_names(previous, 'labelme'):
            if not (path := self.path / name).is_file():
                continue
            content = path.read_bytes()
            image_path = read_image_path(content)
            if image_path is None or hash_bytes(content) == checksum:
                continue
            linked_path, previous_path = (
                Path(posixpath.normpath((path.parent / link).as_posix()))
                for link in (image_path, get_image_path(previous))
            )
            if linked_path != previous_path and linked_path.is_file():
                continue  # the user linked another file
            if (relinked := relink_labelme(content, record)) != content:
                changes.append(FileChange(name, relinked, hash_bytes(content)))
        return changes

    def compact(self, ordered_ids: Iterable[str], obsolete_ids: Iterable[str]) -> None:
        """Rewrite the log with one line per record. Call it within `synchronize`.

        Args:
            ordered_ids: Records to sort in this order, within the positions that they occupy.
            obsolete_ids: Records to delete.
        """
        records = dict(self.log.records)
        for record_id in obsolete_ids:
            records.pop(record_id, None)
        sorted_ids = dict.fromkeys(record_id for record_id in ordered_ids if record_id in records)
        replacements = iter(sorted_ids)
        order = [next(replacements) if key in sorted_ids else key for key in records]
        self._rewrite_log(b''.join(encode_entry(records[record_id]) for record_id in order))

    def _rewrite_log(self, content: bytes) -> None:
        """Replace the log, after saving a copy of it if the user edited it."""
        existing = self.log.path.read_bytes() if self.log.path.exists() else b''
        state = self.read_state() or {}
        # Since the last rewrite, plinspect has only appended to the file.
        size, checksum = state.get('results', (0, hash_bytes(b'')))
        is_edited = bool(existing) and hash_bytes(existing[:size]) != checksum
        if content == existing and (is_edited or size == len(content)):
            return
        changes = []
        if is_edited:
            names = (f'results-edited-{number}.jsonl' for number in count(1))
            name = next(name for name in names if not (self.path / name).exists())
            changes.append(FileChange(name, existing, None))
            print_notice(self.log.path, f'it was edited, so its previous content is kept in {name}')
        if content != existing:
            changes.append(FileChange(RESULTS_NAME, content, hash_bytes(existing)))
        state['results'] = len(content), hash_bytes(content)
        self.commit([*changes, self.plan_state_write(state)])


def get_baseline(record: Record) -> Record:
    """Return the findings of each inspected kind, as the LabelMe file of `record` has them."""
    return {
        kind: [{key: entry[key] for key in entry if key != 'crop'} for entry in record[kind]]
        for kind in KINDS
        if record[kind] or kind not in get_uninspected_kinds(record)
    }


def get_outputs(record: Record) -> dict[str, OutputFile]:
    """Return the name and checksum of each file in `OUTPUT_TYPES` that `record` has."""
    checksums = record.get('checksums')
    if checksums is None:  # format version 1, of whose files only this one can be derived
        checksums = {'labelme': hash_bytes(encode_labelme(record))} if 'labelme' in record else {}
    return {
        key: OutputFile(record[key], checksums.get(key)) for key in OUTPUT_TYPES if key in record
    }
