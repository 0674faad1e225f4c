import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from plinspect_mm.evaluation.functional.box_analysis import analyze_boxes
from plinspect_mm.evaluation.functional.box_bootstrap import resample_box_scores
from plinspect_mm.evaluation.functional.box_scores import (
    BoxEvaluator,
    GroundTruthBoxes,
    PredictedBoxes,
)

IMAGE_COUNT, CLASSES = 6, ['a', 'b']


def generate_boxes(seed, score_decimals):
    """Return boxes of all sizes, with crowds, and with over 100 detections in one image."""
    rng = np.random.default_rng(seed)
    boxes = np.hstack([rng.integers(0, 200, (40, 2)), rng.choice([16, 32, 50, 96, 120], (40, 2))])
    images, labels = rng.integers(IMAGE_COUNT - 1, size=40), rng.integers(2, size=40)
    gt = GroundTruthBoxes(images, labels, boxes, boxes[:, 2:].prod(1), rng.random(40) < 0.15)
    rows = np.r_[rng.integers(40, size=90), [0] * 130]
    predicted = PredictedBoxes(
        np.r_[IMAGE_COUNT - 1, images[rows][1:]],
        labels[rows] ^ (rng.random(220) < 0.1),
        boxes[rows] + rng.integers(0, 9, (220, 4)) * np.r_[[1] * 90, [9] * 130][:, None],
        np.r_[rng.random(90) * 0.9, rng.random(130)].round(score_decimals),
    )
    return gt, predicted


def score_with_pycocotools(gt, predicted, image_indices):
    """Score the images at `image_indices`, which may repeat, as MMDetection's `CocoMetric` does."""

    def list_entries(boxes, *keys):
        rows = list(zip(*(column.tolist() for column in boxes), strict=True))
        return [
            dict(zip(('category_id', 'bbox', *keys), values, strict=True), image_id=image_id)
            for image_id, index in enumerate(image_indices)
            for image_index, *values in rows
            if image_index == index
        ]

    coco = COCO()
    coco.dataset = dict(
        info={},
        images=[dict(id=index) for index in range(len(image_indices))],
        categories=[dict(id=label) for label in range(len(CLASSES))],
        annotations=[dict(x, id=n) for n, x in enumerate(list_entries(gt, 'area', 'iscrowd'), 1)],
    )
    coco.createIndex()
    evaluator = COCOeval(coco, coco.loadRes(list_entries(predicted, 'score')), 'bbox')
    evaluator.params.maxDets = [100, 300, 1000]
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    names = [f'bbox_mAP{suffix}' for suffix in ('', '_50', '_75', '_s', '_m', '_l')]
    per_class = evaluator.eval['precision'][..., 0, -1].mean((0, 1))
    scores = dict(zip(names, evaluator.stats[:6], strict=True))
    return scores | {f'{name}_precision': x for name, x in zip(CLASSES, per_class, strict=True)}


@pytest.mark.parametrize('seed', range(3))
def test_scores_match_pycocotools(seed):
    gt, predicted = generate_boxes(seed, score_decimals=1)
    scores = analyze_boxes(BoxEvaluator(gt, CLASSES, IMAGE_COUNT), predicted).scores
    assert scores == pytest.approx(score_with_pycocotools(gt, predicted, range(IMAGE_COUNT)))


def test_resampled_scores_match_pycocotools_on_repeated_images():
    gt, predicted = generate_boxes(3, score_decimals=9)
    weights = np.array([[1, 1, 1, 1, 1, 1], [2, 0, 1, 0, 2, 1], [0, 3, 0, 3, 0, 0]])
    samples = resample_box_scores(BoxEvaluator(gt, CLASSES, IMAGE_COUNT), predicted, weights)
    for row, counts in enumerate(weights):
        expected = score_with_pycocotools(gt, predicted, np.repeat(range(IMAGE_COUNT), counts))
        actual = {name: np.nan_to_num(values[row], nan=-1) for name, values in samples.items()}
        assert actual == pytest.approx(expected)


def make_row_of_boxes(*columns):
    return np.array([[20.0 * column, 0, 10, 10] for column in columns])


def test_best_threshold_keeps_equal_scores_together():
    zeros = np.zeros(7, int)
    labels = np.array([0, 0, 0, 1])
    gt = GroundTruthBoxes(zeros[:4], labels, make_row_of_boxes(0, 1, 2, 3), zeros[:4], labels < 0)
    # The box on object 3 has the wrong class. The one on object 2 ties with three false ones.
    boxes = make_row_of_boxes(0, 3, 1, 2, 7, 8, 9)
    predicted = PredictedBoxes(zeros, zeros, boxes, np.array([0.9, 0.8, 0.7, 0.2, 0.2, 0.2, 0.2]))
    analysis = analyze_boxes(BoxEvaluator(gt, CLASSES, 1), predicted)
    assert analysis.classes['a'][2:6] == pytest.approx((0.7, 2 / 3, 2 / 3, 2 / 3))
    assert analysis.classes['b'].threshold is None
    assert analysis.confusion.tolist() == [[2, 0, 1], [1, 0, 0], [0, 0, 0]]
    outcomes = analysis.true_positives, analysis.false_positives, analysis.missed
    assert [rows.tolist() for rows in outcomes] == [[0, 2], [1], [2, 3]]
