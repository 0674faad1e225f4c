"""The outcome of an evaluation."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from plinspect_mm.annotations import Diagnostics
from plinspect_mm.evaluation.functional.box_analysis import BoxAnalysis
from plinspect_mm.evaluation.functional.box_scores import BOX_PREFIX, BoxEvaluator
from plinspect_mm.evaluation.functional.wire_counts import (
    WIRE_PREFIX,
    WireCounts,
    summarize_wire_counts,
)
from plinspect_mm.evaluation.offline.labels import LabeledImage
from plinspect_mm.evaluation.offline.predictions import WirePrediction
from plinspect_mm.utils.notices import format_count
from plinspect_mm.utils.text_table import format_table

PAGE_NAME = 'evaluation.html'
HEADLINE_METRICS = (
    'wire/DSC', 'wire/TPR', 'wire/precision', 'wire/quality', 'wire/line_F1', 'coco/bbox_mAP_50',
    'coco/bbox_mAP',
)  # fmt: skip


@dataclass(frozen=True)
class WireResults:
    """The wires of the scored `images`. Each dictionary has one list per prediction name."""

    images: list[LabeledImage]
    classes: list[str]
    predictions: dict[str, list[WirePrediction]]
    counts: dict[str, list[WireCounts]]

    def summarize_scores(self) -> dict[str, dict[str, float]]:
        return {
            name: {f'{WIRE_PREFIX}/{key}': x for key, x in summarize_wire_counts(counts).items()}
            for name, counts in self.counts.items()
        }


@dataclass(frozen=True)
class BoxResults:
    """The boxes of the scored `images`, with one analysis per prediction name."""

    images: list[LabeledImage]
    evaluator: BoxEvaluator
    analyses: dict[str, BoxAnalysis]

    def summarize_scores(self) -> dict[str, dict[str, float]]:
        return {
            name: {f'{BOX_PREFIX}/{key}': x for key, x in analysis.scores.items()}
            for name, analysis in self.analyses.items()
        }


class Difference(NamedTuple):
    """A metric of `prediction` minus that of `baseline`, with its 95% bootstrap interval."""

    prediction: str
    baseline: str
    metric: str
    difference: float
    low: float
    high: float

    def __str__(self) -> str:
        values = (format_metric(self.metric, value, '+') for value in self[3:])
        return '{} [{}, {}]'.format(*values)


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` returns. As a string, it is what the command prints.

    Attributes:
        out: The output directory.
        scores: The metrics by prediction name, under the keys of the registered metrics.
        differences: Of each prediction from the first one that has the metric.
        wires: None if no wires were scored, and likewise `boxes`.
        notes: What was left out or could not be read.
    """

    out: Path
    scores: dict[str, dict[str, float]]
    differences: list[Difference]
    wires: WireResults | None
    boxes: BoxResults | None
    notes: Diagnostics

    @property
    def metrics(self) -> dict[str, float] | dict[str, dict[str, float]]:
        """The content of `metrics.json`: `scores`, or its only value."""
        return self.scores if len(self.scores) > 1 else next(iter(self.scores.values()))

    @property
    def failed(self) -> int:
        """The number of files and annotations that could not be read."""
        return self.notes.failures

    def format_rows(self, metrics: Iterable[str]) -> list[list[str]]:
        """Return a table with a header: each metric's values, then their differences."""
        names = list(self.scores)
        differences = {(x.prediction, x.metric): str(x) for x in self.differences}
        rows = [['metric', *names, *(f'{name}: difference [95% interval]' for name in names[1:])]]
        for metric in metrics:
            values = [scores.get(metric) for scores in self.scores.values()]
            if values.count(None) < len(values):
                cells = [format_metric(metric, None if x == -1 else x) for x in values]
                rows.append(
                    [metric, *cells, *(differences.get((x, metric), '') for x in names[1:])]
                )
        return rows

    def describe_scope(self) -> str:
        kinds = {'wires': self.wires, 'boxes': self.boxes}
        counts = [
            f'{kind} on {format_count(len(x.images), "image")}' for kind, x in kinds.items() if x
        ]
        return f'Scored {" and ".join(counts)}'

    def __str__(self) -> str:
        table = format_table(self.format_rows(HEADLINE_METRICS))
        footer = f'{self.describe_scope()}: {self.out / PAGE_NAME}'
        return '\n'.join([*self.notes.format_report(), table, footer])


def format_metric(metric: str, value: float | None, sign: str = '') -> str:
    """Format a wire score, which is a percentage, or a box score, which is a fraction."""
    return '' if value is None else f'{value:{sign}.{2 if metric.startswith(WIRE_PREFIX) else 3}f}'
