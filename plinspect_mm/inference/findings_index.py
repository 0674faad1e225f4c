"""The findings of an output directory with their review state, and the calls that change it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import RLock
from typing import Any

from plinspect_mm.errors import UsageError
from plinspect_mm.inference.decision_log import Decision, DecisionLog
from plinspect_mm.inference.finding_matching import match_findings
from plinspect_mm.inference.labelme_scan import FileState, LabelMeScanner
from plinspect_mm.inference.position_groups import group_by_position
from plinspect_mm.inference.record_log import RESULTS_NAME, RecordLog
from plinspect_mm.inference.review_merging import merge_review
from plinspect_mm.structures.findings import REVIEW_STATES, Finding, ImageFindings, ReviewState
from plinspect_mm.structures.prediction import KINDS, Record, get_uninspected_kinds

MAX_LABEL_LENGTH = 200
MAX_NOTE_LENGTH = 10_000
_DECISION_PREFIX_LENGTH = 10


class UnknownFindingError(UsageError):
    """No image, finding or decision has the given id, as after a rerun."""


@dataclass(frozen=True)
class DecisionResult:
    """The id of a stored decision, for `undo_decision`, and the ids of the images it changed."""

    id: str
    image_ids: list[str]


@dataclass(frozen=True)
class _CacheEntry:
    inputs: tuple[Record, dict[str, FileState], list[Decision], dict[str, str]]
    image: ImageFindings
    undecided_findings: dict[str, Finding]


class FindingsIndex:
    """The predictions of an output directory, with its LabelMe edits and decisions applied.

    Constructing it only reads. Threads may share an instance, and processes the directory.

    Args:
        log: The directory's records, if they are loaded already.

    Attributes:
        images: By record id, in the order of the records. An update replaces the dict and never
            mutates it, and an image that did not change stays the same object.
        failed: The error records.

    Raises:
        UsageError: `directory` has no `results.jsonl`, or one of its logs is invalid.
    """

    def __init__(self, directory: Path, log: RecordLog | None = None) -> None:
        self.path = directory.resolve()
        if not (log or (self.path / RESULTS_NAME).is_file()):
            raise UsageError(f'{directory} has no {RESULTS_NAME}: expected the --out of a run')
        self.images: dict[str, ImageFindings] = {}
        self.failed: list[Record] = []
        self._records, self._decisions = log or RecordLog(self.path), DecisionLog(self.path)
        self._scanner, self._thread_lock = LabelMeScanner(self.path), RLock()
        self._cache: dict[str, _CacheEntry] = {}
        self._object_ids: dict[str, str] = {}  # by decision id, until the records change
        self._grouped_records: list[Record] = []
        self._groups: dict[str, int] = {}
        self.refresh()

    def refresh(self) -> set[str]:
        """Read what other processes and LabelMe changed, and return the ids of those images."""
        with self._thread_lock:
            self._records.read_appended()
            self._decisions.read_appended()
            self.failed = [item for item in self._records.records.values() if 'error' in item]
            records = [item for item in self._records.records.values() if 'error' not in item]
            self._scanner.scan_files(records)
            if records != self._grouped_records:
                self._grouped_records, self._groups = records, group_by_position(records)
                self._object_ids = {}
            previous = self.images
            self._cache = {record['id']: self._build_entry(record) for record in records}
            self.images = images = {key: entry.image for key, entry in self._cache.items()}
            return {key for key in previous | images if previous.get(key) is not images.get(key)}

    def list_labelme_files(self, image_id: str) -> list[str]:
        """Return the paths of the existing LabelMe files of an image, relative to the directory."""
        return list(self._scanner.get_file_states(self.images[image_id].record))

    def decide_finding(
        self,
        image_id: str,
        finding_id: str,
        *,
        state: ReviewState | None = None,
        label: str | None = None,
        note: str | None = None,
    ) -> DecisionResult:
        """Store new values for the given fields of a finding. The other fields are not affected.

        The decision about a fitting applies to each video frame that shows it. A new `label` also
        accepts the finding, unless `state` is given.

        Raises:
            UnknownFindingError: There is no such image or finding.
            UsageError: A value is invalid.
        """
        changes = _validate_changes(state, label, note)
        with self._lock_decisions():
            image = self._get_image(image_id)
            finding = next((item for item in image.findings if item.id == finding_id), None)
            if not finding:
                raise UnknownFindingError(f'{image.record["image"]} has no finding {finding_id!r}')
            # A wire spans many frames, and a wrong polyline in one says nothing about the others.
            is_tracked = finding.kind == 'fitting' and 'video' in image.record
            targets = [
                (other, [item for item in other.findings if item.object_id == finding.object_id])
                for other in (self.images.values() if is_tracked else [image])
            ]
            return self._append_decision([target for target in targets if target[1]], changes)

    def mark_reviewed(self, image_id: str, is_reviewed: bool = True) -> DecisionResult:
        """Mark an image as reviewed, which accepts its unreviewed findings, or withdraw both."""
        with self._lock_decisions():
            image = self._get_image(image_id)
            if not is_reviewed:
                return self._append_decision([(image, [])], {'reviewed': False})
            pending = [finding for finding in image.findings if finding.state == 'unreviewed']
            kinds = [kind for kind in KINDS if kind not in get_uninspected_kinds(image.record)]
            content = {'reviewed': True, 'kinds': kinds, 'state': 'accepted'}
            return self._append_decision([(image, pending)], content)

    def undo_decision(self, decision_id: str) -> DecisionResult:
        """Withdraw a decision. Those that were made before and after it stay in effect."""
        with self._lock_decisions():
            if not (stored_ids := self._decisions.image_ids_by_decision.get(decision_id)):
                raise UnknownFindingError(f'No decision {decision_id!r} is in effect')
            undo_id = self._decisions.append_decision([], {'undo': decision_id})
            image_ids = [
                image.id
                for image in self.images.values()
                if not {image.id, *image.record.get('previous_ids', ())}.isdisjoint(stored_ids)
            ]
            return DecisionResult(undo_id, self._update_images(image_ids))

    @contextmanager
    def _lock_decisions(self) -> Iterator[None]:
        with self._thread_lock, self._decisions.lock:
            self._decisions.read_appended()
            yield

    def _get_image(self, image_id: str) -> ImageFindings:
        if image_id not in self.images:
            raise UnknownFindingError(f'No image has the id {image_id!r}')
        self._update_images([image_id])
        return self.images[image_id]

    def _append_decision(
        self, targets: list[tuple[ImageFindings, list[Finding]]], content: dict[str, Any]
    ) -> DecisionResult:
        snapshots = []
        for image, findings in targets:
            others = dict(self._cache[image.id].undecided_findings)
            selected = [others.pop(finding.id) for finding in findings]
            neighbors = [other for other in others.values() if match_findings(selected, [other])]
            snapshots.append((image.record, selected, neighbors))
        decision_id = self._decisions.append_decision(snapshots, content)
        return DecisionResult(decision_id, self._update_images(image.id for image, _ in targets))

    def _update_images(self, image_ids: Iterable[str]) -> list[str]:
        entries = {key: self._build_entry(self.images[key].record) for key in image_ids}
        self._cache |= entries
        self.images = self.images | {key: entry.image for key, entry in entries.items()}
        return list(entries)

    def _build_entry(self, record: Record) -> _CacheEntry:
        decisions, group = self._decisions.list_decisions(record), self._groups.get(record['id'])
        keys = [item.id for item in decisions if 'video' in record and item.is_reviewed is None]
        for key in set(keys).difference(self._object_ids):
            self._object_ids[key] = self._find_object_id(key)
        object_ids = {key: self._object_ids[key] for key in keys}
        inputs = record, self._scanner.get_file_states(record), decisions, object_ids
        entry = self._cache.get(record['id'])
        if entry and entry.inputs == inputs and entry.image.group == group:
            return entry
        image, undecided = merge_review(
            record, self._scanner.read_edits(record), decisions, object_ids
        )
        return _CacheEntry(inputs, replace(image, group=group), undecided)

    def _find_object_id(self, decision_id: str) -> str:
        """Return the id that the object of a decision has in any frame that still predicts it."""
        for image_id, part in self._decisions.list_parts(decision_id):
            entries = self._records.records.get(image_id, {}).get('fittings', ())
            predictions = list(map(Finding.from_entry, entries))
            if 0 in (matches := match_findings([*part.findings, *part.neighbors], predictions)):
                return predictions[matches[0]].object_id
        return f'decision-{decision_id[:_DECISION_PREFIX_LENGTH]}'


def _validate_changes(state: str | None, label: str | None, note: str | None) -> dict[str, str]:
    if state not in (None, *REVIEW_STATES):
        raise UsageError(f'state must be one of {", ".join(REVIEW_STATES)}, got {state!r}')
    if label is not None:
        label, state = label.strip(), state or 'accepted'
        if not 0 < len(label) <= MAX_LABEL_LENGTH:
            raise UsageError(
                f'label must have 1 to {MAX_LABEL_LENGTH} characters, got {len(label)}'
            )
    if note is not None and len(note) > MAX_NOTE_LENGTH:
        raise UsageError(f'note must have at most {MAX_NOTE_LENGTH} characters, got {len(note)}')
    changes = {'state': state, 'label': label, 'note': note}
    if all(value is None for value in changes.values()):
        raise UsageError('Expected at least one of state, label and note')
    return {key: value for key, value in changes.items() if value is not None}
