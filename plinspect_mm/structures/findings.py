"""Findings as reports show them: predictions, with LabelMe edits and review decisions applied."""

import math
import struct
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, starmap
from typing import TYPE_CHECKING, Any, Literal, Self

from plinspect_mm.structures.class_names import is_insulator_name, select_defect_classes
from plinspect_mm.structures.prediction import KINDS, Kind, Record, get_uninspected_kinds
from plinspect_mm.utils.hashing import hash_bytes

if TYPE_CHECKING:
    from plinspect_mm.annotations import Annotation

type ReviewState = Literal['unreviewed', 'accepted', 'rejected']
type Condition = Literal['defects', 'no defect seen', 'no insulator seen', 'not inspected']

REVIEW_STATES: tuple[ReviewState, ...] = ('unreviewed', 'accepted', 'rejected')
LINE_CLASS = 'cable'
_ID_LENGTH = 10


@dataclass(kw_only=True, slots=True)
class Finding:
    """One line or fitting in one image. Treat it as read-only.

    Attributes:
        id: Unique within its image. Once the finding has a decision, it survives a rerun.
        label: The class name, after any relabeling.
        predicted_label: The model's class name, or None for a shape that was drawn in LabelMe.
        score: None for a shape that was drawn in LabelMe.
        box: The bounding box as left, top, right and bottom, in pixels.
        points: The [x, y] points of a line's center line or, if closed, of a drawn polygon.
        width: The mean width of a line, if it is known.
        object_id: Unique within the directory. An object has the same one in each video frame.
        crop: The path of a defect's crop, relative to the output directory, if it has one.
        annotation: The shape in an edited LabelMe file that the geometry comes from.
    """

    id: str = ''
    kind: Literal['line', 'fitting']
    label: str
    predicted_label: str | None = None
    score: float | None = None
    box: Sequence[float]
    points: Sequence[Sequence[float]] | None = None
    width: float | None = None
    is_defect: bool = False
    state: ReviewState = 'unreviewed'
    note: str = ''
    object_id: str = ''
    crop: str | None = None
    annotation: Annotation | None = None

    @classmethod
    def from_entry(cls, entry: dict[str, Any]) -> Self:
        """Return the finding of an item of a record's `lines` or `fittings`."""
        label, box = entry.get('label', LINE_CLASS), entry.get('box')
        if points := entry.get('points'):
            xs, ys = zip(*points, strict=True)
            box = [min(xs), min(ys), max(xs), max(ys)]
        assert box is not None
        return cls(
            id=compute_finding_id(label, box),
            kind='line' if points else 'fitting',
            label=label,
            predicted_label=label,
            score=entry['score'],
            box=box,
            points=points,
            width=entry.get('width'),
            object_id=entry.get('object_id', ''),
            crop=entry.get('crop'),
        )

    @property
    def length(self) -> float | None:
        """The length of a line in pixels. None for a fitting or a polygon."""
        if not self.points or self.points[0] == self.points[-1]:
            return None
        return sum(starmap(math.dist, pairwise(self.points)))

    @property
    def sag_fraction(self) -> float | None:
        """A line's largest distance from the chord between its ends, over the chord's length."""
        if not self.points or self.points[0] == self.points[-1]:
            return None
        (start_x, start_y), (end_x, end_y) = self.points[0], self.points[-1]
        chord_x, chord_y = end_x - start_x, end_y - start_y
        areas = (abs((x - start_x) * chord_y - (y - start_y) * chord_x) for x, y in self.points)
        return max(areas) / (chord_x**2 + chord_y**2)


@dataclass(frozen=True, kw_only=True)
class ImageFindings:
    """The record of an image, with the current state of its findings.

    Attributes:
        findings: Lines and then fittings, including rejected ones.
        is_reviewed: Whether the image is marked as reviewed.
        edited_files: Its LabelMe files whose shapes were changed, relative to the directory.
        verified_kinds: The kinds that the review or the edits covered.
        edit_errors: For each edited file that could not be read completely, the reason.
        ignored_regions: The `__ignore__` shapes of those files, which are not findings.
        group: From 1. Still images that were taken near each other have the same number.
        uncertainty: In [0, 1]. It is highest where scores are nearest to their thresholds.
    """

    record: Record
    findings: tuple[Finding, ...] = ()
    is_reviewed: bool = False
    edited_files: tuple[str, ...] = ()
    verified_kinds: frozenset[Kind] = frozenset()
    edit_errors: dict[str, str] = field(default_factory=dict)
    ignored_regions: tuple[Annotation, ...] = ()
    group: int | None = None
    uncertainty: float = 0.0

    @property
    def id(self) -> str:
        """The `id` of the record."""
        return self.record['id']

    @property
    def is_edited(self) -> bool:
        """Whether its shapes were changed in LabelMe."""
        return bool(self.edited_files)

    @property
    def is_verified(self) -> bool:
        """Whether it is reviewed or edited, so that its accepted findings are ground truth."""
        return self.is_reviewed or self.is_edited

    @property
    def retained_findings(self) -> list[Finding]:
        """The findings that are not rejected."""
        return [finding for finding in self.findings if finding.state != 'rejected']

    @property
    def defects(self) -> list[Finding]:
        """The defects that are not rejected."""
        return [finding for finding in self.retained_findings if finding.is_defect]

    @property
    def condition(self) -> Condition:
        """What the image shows about defects. Only 'no defect seen' may be presented as sound."""
        if self.defects:
            return 'defects'
        if 'fittings' in get_uninspected_kinds(self.record):
            return 'not inspected'
        if not any(is_insulator_name(finding.label) for finding in self.retained_findings):
            return 'no insulator seen'
        model = self.record.get('models', {}).get('fittings')
        can_detect = not model or select_defect_classes(model['classes'], model['defect_classes'])
        return 'no defect seen' if can_detect or self.is_verified else 'not inspected'


def compute_finding_id(label: str, box: Sequence[float]) -> str:
    """Return an id that depends only on the class name and the bounding box."""
    return hash_bytes(struct.pack('<4d', *box) + ascii(label).encode())[:_ID_LENGTH]


def list_predicted_findings(record: Record) -> list[Finding]:
    """Return the lines and then the fittings of `record`, as the models predicted them."""
    return [Finding.from_entry(entry) for kind in KINDS for entry in record.get(kind, ())]


def list_objects(images: Iterable[ImageFindings]) -> list[tuple[ImageFindings, Finding]]:
    """Return one finding for each `object_id`, with its image, in order of first appearance.

    It is an accepted one if there is any, or else an unreviewed one, with the highest score.
    """

    def get_rank(finding: Finding) -> tuple[bool, bool, bool, float]:
        state = finding.state
        return state != 'rejected', finding.is_defect, state == 'accepted', finding.score or 0

    objects: dict[str, tuple[ImageFindings, Finding]] = {}
    for image in images:
        for finding in image.findings:
            _, best = objects.setdefault(finding.object_id, (image, finding))
            if best is not finding and get_rank(finding) > get_rank(best):
                objects[finding.object_id] = image, finding
    return list(objects.values())


def count_objects(images: Iterable[ImageFindings]) -> Counter[str]:
    """Return the number of objects of each class that are not rejected."""
    return Counter(item.label for _, item in list_objects(images) if item.state != 'rejected')


def rank_for_review(images: Iterable[ImageFindings]) -> list[ImageFindings]:
    """Return the images that are neither reviewed nor edited, by descending `uncertainty`."""
    pending = [image for image in images if not image.is_verified]
    return sorted(pending, key=lambda image: -image.uncertainty)


def list_models(images: Iterable[ImageFindings]) -> list[dict[str, Any]]:
    """Return each distinct entry of the records' `models`, with its `kind` and `image_count`."""
    models: dict[str, dict[str, Any]] = {}
    for image in images:
        for kind, model in image.record.get('models', {}).items():
            entry = models.setdefault(repr((kind, model)), model | {'kind': kind, 'image_count': 0})
            entry['image_count'] += 1
    return list(models.values())


def list_classes(images: Collection[ImageFindings]) -> dict[str, bool]:
    """Return whether each class is a defect, for the classes of all fitting models and findings."""
    classes: dict[str, bool] = {}
    for model in list_models(images):
        defect_labels = model.get('defect_classes', ())
        for name in model.get('classes', ()):
            classes[name] = classes.get(name, False) or bool(
                select_defect_classes([name], defect_labels)
            )
    for image in images:
        for finding in image.findings:
            classes[finding.label] = classes.get(finding.label, False) or finding.is_defect
    return classes
