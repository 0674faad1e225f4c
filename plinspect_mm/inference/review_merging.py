"""Apply the LabelMe edits and the review decisions of one image to its predictions.

What the user confirmed outlives the model: it keeps its geometry if a rerun shifts the finding, and
stays if a rerun drops it. A prediction that the user has not seen is unreviewed, in any image.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count

from plinspect_mm.inference.decision_log import Decision
from plinspect_mm.inference.finding_matching import match_findings
from plinspect_mm.inference.labelme_edits import LabelMeEdit
from plinspect_mm.structures.class_names import select_defect_classes
from plinspect_mm.structures.findings import (
    LINE_CLASS,
    Finding,
    ImageFindings,
    list_predicted_findings,
)
from plinspect_mm.structures.prediction import (
    MIN_FITTING_SCORE,
    Kind,
    Record,
    compute_uncertainty,
    get_defect_classes,
)

_OBJECT_PREFIX_LENGTH = 10


def merge_review(
    record: Record,
    edits: Sequence[LabelMeEdit],
    decisions: Sequence[Decision],
    object_ids: Mapping[str, str],
) -> tuple[ImageFindings, dict[str, Finding]]:
    """Return the state of an image, and each of its findings by id as it is without decisions.

    Args:
        object_ids: By decision id, the object of a finding that is no longer predicted.
    """
    findings = list_predicted_findings(record)
    for edit in edits:
        findings = _apply_edit(findings, edit)

    marks = [decision for decision in decisions if decision.is_reviewed is not None]
    # Removing the mark also withdraws the acceptances that setting it implied.
    start_index = max((mark.line_index for mark in marks if not mark.is_reviewed), default=-1)
    decisions = [
        item for item in decisions if item.is_reviewed is None or item.line_index > start_index
    ]
    marks = [mark for mark in marks if mark.line_index > start_index]
    pairs = _apply_decisions(findings, decisions, object_ids)

    labels = {finding.label for _, finding in pairs}
    defect_labels = select_defect_classes(labels, get_defect_classes(record))
    pairs.sort(key=lambda pair: pair[1].kind != 'line')
    for _, finding in pairs:  # each is a new object, and copying it would double the load time
        finding.is_defect = finding.label in defect_labels
        finding.object_id = (
            finding.object_id or f'{record["id"][:_OBJECT_PREFIX_LENGTH]}-{finding.id}'
        )
    verified_kinds: set[Kind] = set()
    verified_kinds.update(*(item.kinds for item in edits), *(mark.kinds for mark in marks))
    image = ImageFindings(
        record=record,
        findings=tuple(finding for _, finding in pairs),
        is_reviewed=bool(marks) or any(edit.is_reviewed for edit in edits),
        edited_files=tuple(edit.name for edit in edits if edit.is_changed),
        verified_kinds=frozenset(verified_kinds),
        edit_errors={edit.name: edit.error for edit in edits if edit.error},
        ignored_regions=tuple(region for edit in edits for region in edit.ignored_regions),
        uncertainty=_compute_image_uncertainty(record),
    )
    return image, {finding.id: base for base, finding in pairs}


def _apply_edit(findings: list[Finding], edit: LabelMeEdit) -> list[Finding]:
    merged = list(findings)
    matches = match_findings(edit.findings, findings)
    for index, edited in enumerate(edit.findings):
        if index in matches:
            current = findings[matches[index]]
            merged[matches[index]] = _inherit_prediction(edited, current)
        else:
            merged.append(replace(edited, object_id=''))
    return merged


def _inherit_prediction(finding: Finding, current: Finding) -> Finding:
    """Return `finding` with the score, object and crop of its match `current`."""
    return replace(
        finding,
        score=finding.score if current.score is None else current.score,
        object_id=current.object_id,
        crop=current.crop,
    )


def _apply_decisions(
    findings: list[Finding], decisions: Sequence[Decision], object_ids: Mapping[str, str]
) -> list[tuple[Finding, Finding]]:
    """Return each finding without and with `decisions`. The ids of the result are unique."""
    histories: dict[str, list[tuple[Finding, Decision]]] = {}
    for decision in decisions:
        for snapshot in decision.findings:
            histories.setdefault(snapshot.id, []).append((snapshot, decision))
        for snapshot in decision.neighbors:
            histories.setdefault(snapshot.id, []).append((snapshot, replace(decision, changes={})))
    snapshots = [history[-1][0] for history in histories.values()]
    decided = [_replay_history(history[-1][0], history) for history in histories.values()]
    findings = _make_ids_unique(findings, set())
    matches = match_findings(decided, findings)

    pairs: dict[int, tuple[Finding, Finding]] = {}
    for index, snapshot in enumerate(snapshots):
        if index not in matches:
            # A drawn shape without a match was deleted in LabelMe.
            if snapshot.predicted_label and _has_user_input(decided[index]):
                history = histories[snapshot.id]
                ids = (object_ids.get(item.id) for _, item in history if item.changes)
                carried = replace(decided[index], object_id=next(filter(None, ids), ''))
                pairs[len(findings) + index] = snapshot, carried
            continue
        base = current = findings[matches[index]]
        if current.state == 'unreviewed' and decided[index].state == 'accepted':
            base = _inherit_prediction(replace(snapshot, state='unreviewed'), current)
        base = replace(base, id=snapshot.id)
        pairs[matches[index]] = base, _replay_history(base, histories[snapshot.id])

    other_indices = [index for index in range(len(findings)) if index not in pairs]
    others = _make_ids_unique([findings[index] for index in other_indices], set(histories))
    pairs |= {index: (other, other) for index, other in zip(other_indices, others, strict=True)}
    return [pairs[index] for index in sorted(pairs)]


def _replay_history(base: Finding, history: Sequence[tuple[Finding, Decision]]) -> Finding:
    """Return `base` with each decision applied, unless a later LabelMe edit contradicts it."""
    is_corrected = base.state == 'rejected' or (
        base.state == 'accepted' and base.label != base.predicted_label
    )
    finding = base
    for snapshot, decision in history:
        changes = decision.changes
        if is_corrected and (snapshot.state, snapshot.label) != (base.state, base.label):
            changes = {'note': changes.get('note', finding.note)}
        finding = replace(finding, **changes)
    return finding


def _has_user_input(finding: Finding) -> bool:
    return finding.state != 'unreviewed' or bool(finding.note)


def _make_ids_unique(findings: list[Finding], used_ids: set[str]) -> list[Finding]:
    unique = []
    for finding in findings:
        if finding.id in used_ids:
            candidates = (f'{finding.id}-{number}' for number in count(2))
            finding = replace(finding, id=next(key for key in candidates if key not in used_ids))
        used_ids.add(finding.id)
        unique.append(finding)
    return unique


def _compute_image_uncertainty(record: Record) -> float:
    """Return the mean uncertainty of the inspected kinds."""
    models = record.get('models', {})
    values = []
    for kind in record.get('inspected', ('lines', 'fittings')):
        if kind in record.get('uncertainty', ()):
            values.append(record['uncertainty'][kind])
        else:
            scores = [(entry.get('label', LINE_CLASS), entry['score']) for entry in record[kind]]
            min_score = models.get(kind, {}).get('min_score', MIN_FITTING_SCORE)
            values.append(compute_uncertainty(scores, min_score))
    return round(sum(values) / (len(values) or 1), 3)
