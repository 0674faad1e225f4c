import plinspect_mm.plugin  # noqa: F401

# isort: split
import numpy as np
import pytest
import torch
from mmdet.registry import METRICS
from mmdet.structures.mask import BitmapMasks, PolygonMasks
from mmengine.hooks import CheckpointHook

from plinspect_mm.structures.power_line import PowerLine


def make_bars(*spans):
    masks = np.zeros((len(spans), 10, 20), bool)
    for mask, (row, length) in zip(masks, spans, strict=True):
        mask[row, :length] = True
    return masks


def evaluate(prediction, gt_masks=None, labels=(0,), **settings):
    gt_masks = BitmapMasks(make_bars((2, 20)), 10, 20) if gt_masks is None else gt_masks
    sample = dict(
        ori_shape=(10, 20), gt_instances=dict(masks=gt_masks, labels=torch.tensor(labels))
    )
    metric = METRICS.build(dict(type='PowerLineMetric', **settings))
    metric.process({}, [sample | prediction])
    return metric.evaluate(1)


def make_prediction(masks, scores, labels):
    fields = dict(masks=masks, scores=scores, labels=labels)
    return {'pred_instances': {name: torch.tensor(value) for name, value in fields.items()}}


def test_dense_map_is_thresholded_at_score_thr():
    scores = torch.tensor(make_bars((2, 10)) * 0.9 + make_bars((7, 20)) * 0.4)
    assert evaluate({'pred_wire_map': {'scores': scores}})['wire/DSC'] == pytest.approx(200 / 3)
    assert evaluate({'pred_wire_map': {'scores': scores}}, score_thr=0.3)['wire/DSC'] == 40


def test_post_processor_mask_takes_precedence():
    wire_map = {'scores': torch.zeros(1, 10, 20), 'mask': torch.tensor(make_bars((2, 20)))}
    assert evaluate({'pred_wire_map': wire_map})['wire/DSC'] == 100


def test_only_confident_instances_of_wire_classes_count():
    prediction = make_prediction(make_bars((2, 5), (4, 20), (6, 20)), [0.9, 0.2, 0.9], [0, 0, 1])
    gt_masks = BitmapMasks(make_bars((2, 20), (8, 20)), 10, 20)
    scores = evaluate(prediction, gt_masks, labels=(0, 1), wire_labels=[0])
    assert (scores['wire/TPR'], scores['wire/precision']) == (25, 100)


def test_subpixel_polygon_is_rasterized_without_gaps():
    gt_masks = PolygonMasks([[np.array([0, 2.4, 20, 2.4, 20, 2.6, 0, 2.6])]], 10, 20)
    assert evaluate(make_prediction(make_bars((2, 20)), [0.9], [0]), gt_masks)['wire/DSC'] == 100


def test_empty_prediction_of_empty_image_scores_100():
    prediction = make_prediction(make_bars(), [], [])
    assert evaluate(prediction, PolygonMasks([], 10, 20), labels=())['wire/DSC'] == 100


def test_save_best_infers_the_rule_of_every_score():
    names = evaluate(make_prediction(make_bars((2, 20)), [0.9], [0]) | {'pred_lines': []})
    rules = {name: CheckpointHook(save_best=name).rules[0] for name in names}
    assert len(rules) == 21
    assert {n for n, rule in rules.items() if rule == 'less'} == {'wire/FDR', 'wire/pooled_FDR'}


def test_crowd_masks_count_as_wire():
    crowd = dict(masks=BitmapMasks(make_bars((2, 20)), 10, 20), labels=torch.tensor([0]))
    prediction = make_prediction(make_bars((2, 10)), [0.9], [0]) | {'ignored_instances': crowd}
    assert evaluate(prediction, BitmapMasks([], 10, 20), labels=())['wire/TPR'] == 50


def test_fitted_lines_are_scored_as_objects():
    lines = [PowerLine(np.array([[0.0, y], [19, y]]), 1, 0.9) for y in (2, 7)]
    prediction = make_prediction(make_bars((2, 20)), [0.9], [0])
    assert 'wire/line_F1' not in evaluate(prediction)
    scores = evaluate(prediction | {'pred_lines': lines})
    assert (scores['wire/line_precision'], scores['wire/cable_recall']) == (50, 100)
