"""The best score threshold of each class, and the errors at those thresholds."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plinspect_mm.evaluation.functional.box_scores import (
    IOU_THRESHOLDS,
    BoxEvaluator,
    PredictedBoxes,
    summarize_average_precisions,
)


class ClassResult(NamedTuple):
    """One class at IoU 0.5.

    Attributes:
        threshold: The lowest score to keep for the highest F1, or None if no detection is correct.
        precision: At that threshold, as are `recall` and `f1`.
        curve: The interpolated precision at each of `RECALL_THRESHOLDS`.
    """

    object_count: int
    ap50: float
    threshold: float | None
    precision: float
    recall: float
    f1: float
    curve: np.ndarray


@dataclass(frozen=True)
class BoxAnalysis:
    """The box results of one prediction. All but `scores` are at IoU 0.5 and the best thresholds.

    Attributes:
        scores: Those of `CocoByNameMetric`, without their prefix.
        confusion: (C + 1, C + 1) counts by true and by predicted class, the background last.
        true_positives: Rows of `predicted`, as are `false_positives`.
        missed: Rows of `GroundTruthBoxes`.
    """

    predicted: PredictedBoxes
    scores: dict[str, float]
    classes: dict[str, ClassResult]
    confusion: np.ndarray
    true_positives: np.ndarray
    false_positives: np.ndarray
    missed: np.ndarray


def analyze_boxes(evaluator: BoxEvaluator, predicted: PredictedBoxes) -> BoxAnalysis:
    """Score `predicted`. Every class of `evaluator` must have an object that is not a crowd."""
    gt, precisions = evaluator.gt, evaluator.compute_precisions(predicted)
    scores = summarize_average_precisions(precisions.mean(1), evaluator.classes)
    matches = evaluator.match_boxes(predicted, IOU_THRESHOLDS[:1])
    is_scored = ~matches.is_ignored[0]
    indices, gt_indices = matches.indices[is_scored], matches.gt_indices[0, is_scored]
    labels, sorted_scores = predicted.labels[indices], predicted.scores[indices]
    is_match = gt_indices >= 0

    classes = {}
    for label, name in enumerate(evaluator.classes):
        object_count = int(np.count_nonzero((gt.labels == label) & ~gt.is_crowd))
        curve, in_class = precisions[0, :, label, 0, -1], labels == label
        best = _find_best_threshold(sorted_scores[in_class], is_match[in_class], object_count)
        classes[name] = ClassResult(object_count, float(curve.mean()), *best, curve)

    # A class without a correct detection keeps all of them, so that its errors show.
    thresholds = np.array(
        [-np.inf if x.threshold is None else x.threshold for x in classes.values()]
    )
    is_kept = sorted_scores >= thresholds[labels]
    kept = PredictedBoxes(*(column[np.sort(indices[is_kept])] for column in predicted))
    return BoxAnalysis(
        predicted,
        # COCO's convention for an area range without objects.
        {name: float(np.nan_to_num(value, nan=-1)) for name, value in scores.items()},
        classes,
        evaluator.compute_confusion_matrix(kept),
        indices[is_kept & is_match],
        indices[is_kept & ~is_match],
        np.setdiff1d(np.flatnonzero(~gt.is_crowd), gt_indices[is_kept]),
    )


def _find_best_threshold(
    scores: np.ndarray, is_match: np.ndarray, object_count: int
) -> tuple[float | None, float, float, float]:
    """Return the threshold of the highest F1, with its precision, recall and F1."""
    if not is_match.any():
        return None, 0.0, 0.0, 0.0
    true_positives, kept_counts = is_match.cumsum(), np.arange(1, len(scores) + 1)
    f1 = 2 * true_positives / (kept_counts + object_count)
    ends_tie = np.append(scores[1:] < scores[:-1], True)  # a threshold cannot split equal scores
    best = int((f1 * ends_tie).argmax())
    match_count = int(true_positives[best])
    return (
        float(scores[best]),
        match_count / (best + 1),
        match_count / object_count,
        float(f1[best]),
    )
