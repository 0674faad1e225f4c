"""COCO's box scores, as `CocoByNameMetric` defines them, and the matches behind them.

hotcoco matches the boxes. It gives the results of pycocotools.
"""

from collections.abc import Sequence
from typing import NamedTuple

import hotcoco
import numpy as np

BOX_PREFIX = 'coco'
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_THRESHOLDS = np.linspace(0, 1, 101)
AREA_RANGES = {'all': (0, 1e10), 's': (0, 32**2), 'm': (32**2, 96**2), 'l': (96**2, 1e10)}
# Per image and class. MMDetection uses the first for `bbox_mAP`, and the second otherwise.
MAX_DETECTIONS = (100, 1000)


class GroundTruthBoxes(NamedTuple):
    """N annotated objects. `image_indices` and `labels` count from 0."""

    image_indices: np.ndarray
    labels: np.ndarray
    boxes_xywh: np.ndarray
    areas: np.ndarray
    is_crowd: np.ndarray


class PredictedBoxes(NamedTuple):
    """N detections."""

    image_indices: np.ndarray
    labels: np.ndarray
    boxes_xywh: np.ndarray
    scores: np.ndarray


class BoxMatches(NamedTuple):
    """The outcome of D detections at T IoU thresholds, by descending score.

    Attributes:
        indices: (D,) rows of `PredictedBoxes`.
        ranks: (D,) positions among the detections of the same image and class.
        gt_indices: (T, D) matched rows of `GroundTruthBoxes`, or -1.
        is_ignored: (T, D) whether a detection is on a crowd, or outside the area range.
    """

    indices: np.ndarray
    ranks: np.ndarray
    gt_indices: np.ndarray
    is_ignored: np.ndarray


class BoxEvaluator:
    """Scores detections against the boxes of `image_count` images."""

    def __init__(self, gt: GroundTruthBoxes, classes: Sequence[str], image_count: int) -> None:
        self.gt, self.classes, self.image_count = gt, classes, image_count
        keys = 'image_id', 'category_id', 'bbox', 'area', 'iscrowd'
        rows = zip(*(column.tolist() for column in gt), strict=True)
        self._coco = hotcoco.COCO(
            {
                'images': [dict(id=index, width=0, height=0) for index in range(image_count)],
                'categories': [dict(id=label, name=str(label)) for label in range(len(classes))],
                'annotations': [
                    dict(zip(keys, row, strict=True), id=number)
                    for number, row in enumerate(rows, start=1)
                ],
            }
        )

    def compute_precisions(self, predicted: PredictedBoxes) -> np.ndarray:
        """Return COCO's (IoU, recall, class, area range, `MAX_DETECTIONS`) precisions.

        They are NaN for a class without objects in the area range.
        """
        evaluator = self._evaluate(predicted, IOU_THRESHOLDS, list(AREA_RANGES))
        evaluator.accumulate()
        assert evaluator.eval
        precisions = evaluator.eval['precision']
        return np.where(precisions < 0, np.nan, precisions)

    def match_boxes(
        self, predicted: PredictedBoxes, iou_thresholds: np.ndarray, area_name: str = 'all'
    ) -> BoxMatches:
        """Match greedily by score, within each image and class."""
        groups = self._evaluate(predicted, iou_thresholds, [area_name]).eval_imgs
        groups_with_detections = [group for group in groups if group and group['dtIds']]

        def concatenate_rows(key: str, dtype: type) -> np.ndarray:
            rows = range(len(iou_thresholds))
            values = [[x for group in groups_with_detections for x in group[key][i]] for i in rows]
            return np.array(values, dtype)

        pairs = [pair for group in groups_with_detections for pair in enumerate(group['dtIds'])]
        ranks, ids = np.array(pairs, int).reshape(-1, 2).T
        indices = ids - 1
        order = np.lexsort((ranks, predicted.image_indices[indices], -predicted.scores[indices]))
        return BoxMatches(
            indices[order],
            ranks[order],
            concatenate_rows('dtMatches', int)[:, order] - 1,
            concatenate_rows('dtIgnore', bool)[:, order],
        )

    def compute_confusion_matrix(self, predicted: PredictedBoxes) -> np.ndarray:
        """Match across classes at IoU 0.5. Rows are true classes; the last index is background."""
        evaluator = self._build_evaluator(predicted)
        return np.array(evaluator.confusion_matrix(0.5, MAX_DETECTIONS[-1])['matrix'], int)

    def _build_evaluator(self, predicted: PredictedBoxes) -> hotcoco.COCOeval:
        image_indices, labels, boxes_xywh, scores = predicted
        rows = np.column_stack([image_indices, boxes_xywh, scores, labels])
        return hotcoco.COCOeval(self._coco, self._coco.load_res(rows), 'bbox')

    def _evaluate(
        self, predicted: PredictedBoxes, iou_thresholds: np.ndarray, area_names: list[str]
    ) -> hotcoco.COCOeval:
        evaluator = self._build_evaluator(predicted)
        evaluator.params.iou_thrs = iou_thresholds.tolist()
        evaluator.params.max_dets = list(MAX_DETECTIONS)
        evaluator.params.area_rng = [list(AREA_RANGES[name]) for name in area_names]
        evaluator.params.area_rng_lbl = area_names
        evaluator.evaluate()
        return evaluator


def summarize_average_precisions(
    average_precisions: np.ndarray, classes: Sequence[str]
) -> dict[str, np.ndarray]:
    """Return the scores of `CocoByNameMetric`, without their prefix. An undefined one is NaN.

    Args:
        average_precisions: (..., IoU, class, area range, `MAX_DETECTIONS`).
    """

    def average(values: np.ndarray) -> np.ndarray:
        return np.ma.masked_invalid(values).mean((-2, -1), keepdims=True).filled(np.nan)[..., 0, 0]

    all_areas = average_precisions[..., 0, -1]
    scores = {
        'bbox_mAP': average(average_precisions[..., 0, 0]),
        'bbox_mAP_50': average(all_areas[..., :1, :]),
        'bbox_mAP_75': average(all_areas[..., 5:6, :]),
    }
    for index, name in list(enumerate(AREA_RANGES))[1:]:
        scores[f'bbox_mAP_{name}'] = average(average_precisions[..., index, -1])
    for label, name in enumerate(classes):
        scores[f'{name}_precision'] = average(all_areas[..., label : label + 1])
    return scores
