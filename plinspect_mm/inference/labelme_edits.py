"""Compare an edited LabelMe file with the predictions that it was written from."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from plinspect_mm.errors import UsageError
from plinspect_mm.inference.finding_matching import has_same_geometry, match_findings
from plinspect_mm.structures.class_names import is_wire_name
from plinspect_mm.structures.findings import Finding, compute_finding_id, list_predicted_findings
from plinspect_mm.structures.prediction import KINDS, Kind, Record
from plinspect_mm.visualization.labelme import REVIEWED_FLAG

if TYPE_CHECKING:
    from plinspect_mm.annotations import Annotation


@dataclass(frozen=True)
class LabelMeEdit:
    """What the user did in one file.

    Attributes:
        name: The file's path relative to the output directory.
        findings: Its shapes as accepted findings, and the deleted predictions as rejected ones.
            Empty if the file is neither changed nor flagged as reviewed.
        is_changed: Whether any shape was added, deleted or altered.
        is_reviewed: Whether its `reviewed` flag is set.
        kinds: The kinds of finding that the user saw or drew.
        error: Why the file, or one of its shapes, could not be read.
    """

    name: str
    findings: list[Finding] = field(default_factory=list)
    is_changed: bool = False
    is_reviewed: bool = False
    kinds: frozenset[Kind] = frozenset()
    ignored_regions: tuple[Annotation, ...] = ()
    error: str | None = None


def read_edit(directory: Path, name: str, baseline: Record) -> LabelMeEdit:
    """Read the LabelMe file `name`. `baseline` has the predictions that it began with, by kind."""
    # Imported here, because Shapely imports slowly and most directories have no edits.
    from plinspect_mm.annotations import Diagnostics
    from plinspect_mm.annotations.annotated_image import IGNORE_CLASS
    from plinspect_mm.annotations.formats.labelme import parse_shapes
    from plinspect_mm.annotations.parsing import read_json

    diagnostics = Diagnostics()
    try:
        document = read_json(directory / name)
        annotations, is_complete = parse_shapes(document, name, diagnostics)
    except UsageError as error:
        return LabelMeEdit(name, error=str(error))
    ignored_regions = tuple(item for item in annotations if item.name == IGNORE_CLASS)
    shapes = [
        _convert_annotation(item)
        for item in annotations
        if item.name != IGNORE_CLASS and not item.shape.is_empty
    ]
    predictions = list_predicted_findings(baseline)
    matches = match_findings(shapes, predictions, allow_relabeling=True)
    is_changed = bool(ignored_regions) or not len(shapes) == len(matches) == len(predictions)
    for index, prediction_index in matches.items():
        shape, prediction = shapes[index], predictions[prediction_index]
        is_moved = not has_same_geometry(shape, prediction) or shape.width != prediction.width
        is_changed |= is_moved or shape.label != prediction.label or bool(shape.note)
        shapes[index] = replace(
            shape, id=prediction.id, predicted_label=prediction.label, score=prediction.score
        )
    deleted_indices = sorted(set(range(len(predictions))) - set(matches.values()))
    findings = shapes + [replace(predictions[index], state='rejected') for index in deleted_indices]

    flags = document.get('flags')
    is_reviewed = isinstance(flags, dict) and flags.get(REVIEWED_FLAG) is True
    error_message = (
        None if is_complete else diagnostics.format_report()[0].removeprefix(f'{name}: ')
    )
    if not (is_changed or is_reviewed):  # only saved again, or its line endings were converted
        return LabelMeEdit(name, error=error_message)
    names = {*baseline, *(f'{shape.kind}s' for shape in shapes)}
    kinds = frozenset(kind for kind in KINDS if kind in names)
    return LabelMeEdit(
        name, findings, is_changed, is_reviewed, kinds, ignored_regions, error_message
    )


def _convert_annotation(annotation: Annotation) -> Finding:
    shape, points = annotation.shape, None
    if annotation.kind == 'line':
        points = list(map(list, shape.coords))
    elif annotation.kind == 'polygon':
        outline = shape if shape.geom_type == 'Polygon' else shape.envelope
        points = list(map(list, outline.exterior.coords))
    is_wire_outline = annotation.kind == 'polygon' and is_wire_name(annotation.name)
    is_line = annotation.kind == 'line' or is_wire_outline
    return Finding(
        id=compute_finding_id(annotation.name, shape.bounds),
        kind='line' if is_line else 'fitting',
        label=annotation.name,
        box=list(shape.bounds),
        points=points if is_line else None,
        width=annotation.width,
        state='accepted',
        note=annotation.description,
        annotation=annotation,
    )
