"""The result of a model for one image, and its serialized form."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np

from plinspect_mm.structures.class_names import DEFAULT_DEFECT_CLASSES
from plinspect_mm.structures.power_line import PowerLine

type Kind = Literal['lines', 'fittings']
type Record = dict[str, Any]  # one line of results.jsonl; docs/results.md lists its keys
type ScoreThreshold = float | Mapping[str, float]  # for all classes, or by class name

KINDS: tuple[Kind, ...] = ('lines', 'fittings')
MIN_FITTING_SCORE = 0.3  # for a class that the config's `min_fitting_score` does not list
_UNCERTAIN_SCORE_COUNT = 3


@dataclass(frozen=True)
class Detection:
    """A bounding box in image pixels, with its class name and score."""

    box_xyxy: tuple[float, ...]
    label: str
    score: float

    def meets_threshold(self, min_score: ScoreThreshold) -> bool:
        """Return whether the score is at least the threshold of this detection's class."""
        return self.score >= get_class_threshold(min_score, self.label)


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """The findings in one image.

    Attributes:
        wire_scores: (H, W) wire probabilities. Post-processing replaces them with `mask` and
            `lines`.
        mask: (H, W) boolean wire mask, or None if the model does not predict wires.
        lines: One polyline per wire, by descending score.
        fittings: The detections of all other classes.
        uncertainty: `compute_uncertainty` of the detections before their thresholds were applied.
        line_verifier: The `verify` argument of `fit_wires` for `wire_scores`, if the model has one.
    """

    wire_scores: np.ndarray | None = None
    mask: np.ndarray | None = None
    lines: list[PowerLine] = field(default_factory=list)
    fittings: list[Detection] = field(default_factory=list)
    uncertainty: float | None = None
    line_verifier: Callable[[Sequence[np.ndarray]], np.ndarray] | None = None

    def to_record(self) -> Record:
        """Return the `lines` and `fittings` of a record, rounded to 0.1 pixel."""
        return {
            'lines': [
                {
                    'points': line.points_xy.round(1).tolist(),
                    'width': round(line.width, 1),
                    'score': round(line.score, 3),
                }
                for line in self.lines
            ],
            'fittings': [
                {
                    'box': [round(edge, 1) for edge in fitting.box_xyxy],
                    'label': fitting.label,
                    'score': round(fitting.score, 3),
                }
                for fitting in self.fittings
            ],
        }

    @classmethod
    def from_record(cls, record: Record, mask: np.ndarray | None = None) -> Self:
        """Return the findings of `record`, with `mask`, which a record stores as a file."""
        return cls(
            mask=mask,
            lines=[
                PowerLine(np.array(line['points'], float), line['width'], line['score'])
                for line in record['lines']
            ],
            fittings=[
                Detection(tuple(fitting['box']), fitting['label'], fitting['score'])
                for fitting in record['fittings']
            ],
        )


def get_uninspected_kinds(record: Record) -> list[Kind]:
    """Return the kinds of finding that no model has looked for in the image of `record`.

    A record from format version 1 does not store this, so none is returned for it.
    """
    return [kind for kind in KINDS if kind not in record.get('inspected', KINDS)]


def get_defect_classes(record: Record) -> Sequence[str]:
    """Return the classes that are defects, according to the model that inspected `record`."""
    model = record.get('models', {}).get('fittings', {})
    return model.get('defect_classes', DEFAULT_DEFECT_CLASSES)


def get_class_threshold(min_score: ScoreThreshold, label: str) -> float:
    """Return the lowest score at which a detection of the class `label` is reported."""
    return min_score.get(label, MIN_FITTING_SCORE) if isinstance(min_score, Mapping) else min_score


def compute_uncertainty(scores: Iterable[tuple[str, float]], min_score: ScoreThreshold) -> float:
    """Return the mean of the three highest uncertainties among (class name, score) pairs.

    The uncertainty of a score is 1 at its threshold, and falls linearly to 0 at 0 and at 1.
    """
    values = []
    for label, score in scores:
        threshold = get_class_threshold(min_score, label)
        values.append(
            score / threshold if score < threshold else (1 - score) / (1 - threshold or 1)
        )
    return round(sum(sorted(values)[-_UNCERTAIN_SCORE_COUNT:]) / _UNCERTAIN_SCORE_COUNT, 3)
