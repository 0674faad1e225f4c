"""Average precision on resampled images, from one matching of the boxes."""

from itertools import product

import numpy as np

from plinspect_mm.evaluation.functional.box_scores import (
    AREA_RANGES,
    IOU_THRESHOLDS,
    MAX_DETECTIONS,
    RECALL_THRESHOLDS,
    BoxEvaluator,
    PredictedBoxes,
    summarize_average_precisions,
)

_MAX_CHUNK_ELEMENTS = 2**18  # detections times resamples


def resample_box_scores(
    evaluator: BoxEvaluator, predicted: PredictedBoxes, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Return (S,) values of each score of `summarize_average_precisions`.

    Args:
        weights: (S, image count) integers: how often each resample holds each image.
    """
    gt, class_count = evaluator.gt, len(evaluator.classes)
    weights = weights.astype(np.float64)
    shape = len(weights), len(IOU_THRESHOLDS), class_count, len(AREA_RANGES), len(MAX_DETECTIONS)
    results = np.full(shape, np.nan)
    for area_index, (area_name, (min_area, max_area)) in enumerate(AREA_RANGES.items()):
        is_counted = ~gt.is_crowd & (gt.areas >= min_area) & (gt.areas <= max_area)
        gt_counts = np.zeros((evaluator.image_count, class_count))
        np.add.at(gt_counts, (gt.image_indices[is_counted], gt.labels[is_counted]), 1)
        gt_totals = weights @ gt_counts
        matches = evaluator.match_boxes(predicted, IOU_THRESHOLDS, area_name)
        images, labels = predicted.image_indices[matches.indices], predicted.labels[matches.indices]
        for iou_index, label in product(range(len(IOU_THRESHOLDS)), range(class_count)):
            is_scored = (labels == label) & ~matches.is_ignored[iou_index]
            is_match, previous = matches.gt_indices[iou_index] >= 0, None
            for limit_index, limit in enumerate(MAX_DETECTIONS):
                selected = np.flatnonzero(is_scored & (matches.ranks < limit))
                if len(selected) != previous:
                    previous = len(selected)
                    values = _compute_average_precisions(
                        weights, images[selected], is_match[selected], gt_totals[:, label]
                    )
                results[:, iou_index, label, area_index, limit_index] = values
    return summarize_average_precisions(results, evaluator.classes)


def _compute_average_precisions(
    weights: np.ndarray, image_indices: np.ndarray, is_match: np.ndarray, gt_totals: np.ndarray
) -> np.ndarray:
    """Return the (S,) 101-point AP of detections that are sorted by descending score."""
    results = np.zeros(len(weights))
    chunk_size = max(_MAX_CHUNK_ELEMENTS // max(len(image_indices), 1), 1)
    for start in range(0, len(weights) if is_match.any() else 0, chunk_size):
        rows = slice(start, start + chunk_size)
        counts = weights[rows].take(image_indices, axis=1)
        # Precision has its local maxima at the true positives.
        true_positives = counts[:, is_match].cumsum(1)
        precisions = true_positives / np.maximum(counts.cumsum(1)[:, is_match], 1)
        envelope = np.maximum.accumulate(precisions[:, ::-1], axis=1)[:, ::-1]
        recalls = true_positives / np.maximum(gt_totals[rows, None], 1)
        steps = np.diff(RECALL_THRESHOLDS.searchsorted(recalls, 'right'), axis=1, prepend=0)
        results[rows] = np.vecdot(steps, envelope) / len(RECALL_THRESHOLDS)
    return np.where(gt_totals > 0, results, np.nan)
