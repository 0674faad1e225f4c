"""`decisions.jsonl`: the review decisions of an output directory. It is only ever appended to."""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, override

from filelock import FileLock

from plinspect_mm.inference.atomic_directory import HIDDEN_PREFIX
from plinspect_mm.inference.json_lines_log import Entry, JsonLinesLog
from plinspect_mm.structures.findings import REVIEW_STATES, Finding
from plinspect_mm.structures.prediction import Kind, Record

DECISIONS_VERSION = 1
DECISIONS_NAME = 'decisions.jsonl'
_FINDING_KEYS = (
    'id', 'kind', 'label', 'predicted_label', 'score', 'box', 'points', 'width', 'state',
)  # fmt: skip


@dataclass(frozen=True)
class Decision:
    """The part of one line that concerns one image.

    Attributes:
        line_index: Its position in the file.
        findings: The findings that it is about, as they were before any decision. Their geometry
            identifies them after a rerun.
        neighbors: The other findings that were similar enough to be taken for those. After a
            rerun they compete for the match, so a rejected duplicate never hides the original.
        changes: New values for any of `state`, `label` and `note`.
        is_reviewed: The new mark of the whole image, or None if the decision is about a finding.
        kinds: The kinds that had been inspected at that time.
    """

    id: str
    line_index: int
    findings: list[Finding]
    neighbors: list[Finding]
    changes: dict[str, Any]
    is_reviewed: bool | None
    kinds: list[Kind]


class DecisionLog(JsonLinesLog):
    """The decisions that are in effect, by image.

    Attributes:
        lock: Hold it from reading the state that a decision depends on until it is appended.
        image_ids_by_decision: The images of each decision that was not undone, oldest first.
    """

    def __init__(self, directory: Path) -> None:
        self.lock = FileLock(directory / f'{HIDDEN_PREFIX}decisions-lock', poll_interval=0.005)
        super().__init__(
            directory / DECISIONS_NAME,
            f'a review decision of version {DECISIONS_VERSION}: repair the line, or upgrade '
            'plinspect',
        )

    def list_decisions(self, record: Record) -> list[Decision]:
        """Return the decisions about the image of `record`, under any of its ids, oldest first."""
        image_ids = {record['id'], *record.get('previous_ids', ())}
        decisions = [item for key in image_ids for item in self._decisions.get(key, {}).values()]
        return sorted(decisions, key=lambda decision: decision.line_index)

    def list_parts(self, decision_id: str) -> list[tuple[str, Decision]]:
        """Return each image id of a decision, with the part that concerns that image."""
        image_ids = self.image_ids_by_decision[decision_id]
        return [(image_id, self._decisions[image_id][decision_id]) for image_id in image_ids]

    def append_decision(
        self,
        targets: Iterable[tuple[Record, list[Finding], list[Finding]]],
        content: Mapping[str, Any],
    ) -> str:
        """Append one line, and return its id. Each target is a record, findings and neighbors."""
        images = [
            {
                'id': record['id'],
                'image': record['image'],
                'findings': list(map(_serialize_finding, findings)),
                'neighbors': list(map(_serialize_finding, neighbors)),
            }
            for record, findings, neighbors in targets
        ]
        decision_id = uuid.uuid4().hex
        time = datetime.now().astimezone().isoformat(timespec='seconds')
        header = {'version': DECISIONS_VERSION, 'id': decision_id, 'time': time}
        self.append({**header, **content, 'images': images})
        return decision_id

    @override
    def _clear_entries(self) -> None:
        self.image_ids_by_decision: dict[str, list[str]] = {}
        self._decisions: dict[str, dict[str, Decision]] = defaultdict(dict)

    @override
    def _add_entry(self, entry: Entry) -> None:
        changes: dict[str, Any] = {
            key: entry[key] for key in ('state', 'label', 'note') if key in entry
        }
        if (
            entry['version'] != DECISIONS_VERSION
            or changes.get('state', 'accepted') not in REVIEW_STATES
            or not all(isinstance(value, str) for value in changes.values())
        ):
            raise ValueError(entry)
        if 'undo' in entry:
            for image_id in self.image_ids_by_decision.pop(entry['undo'], ()):
                self._decisions[image_id].pop(entry['undo'], None)
            return
        for image in entry['images']:
            self._decisions[image['id']][entry['id']] = Decision(
                entry['id'],
                self._line_count,
                [Finding(**fields) for fields in image['findings']],
                [Finding(**fields) for fields in image.get('neighbors', ())],
                changes,
                entry.get('reviewed'),
                entry.get('kinds', []),
            )
        self.image_ids_by_decision[entry['id']] = [image['id'] for image in entry['images']]


def _serialize_finding(finding: Finding) -> dict[str, Any]:
    return {key: value for key in _FINDING_KEYS if (value := getattr(finding, key)) is not None}
