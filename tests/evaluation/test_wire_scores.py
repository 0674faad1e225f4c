import numpy as np
import pytest

from plinspect_mm.evaluation.functional.wire_scores import (
    compute_scores,
    count_pixels,
    summarize_counts,
)


def make_mask(*segments):
    mask = np.zeros((20, 50), bool)
    for y, start, stop in segments:
        mask[y, start:stop] = True
    return mask


def test_scores_match_hand_computed_values():
    # TP 20, FP 10, FN 20. The 4 false negatives next to the prediction are within tolerance.
    scores = compute_scores(count_pixels(make_mask((5, 0, 20), (15, 0, 10)), make_mask((5, 0, 40))))
    assert scores == pytest.approx(
        {
            'DSC': 100 * 40 / 70,
            'TPR': 50,
            'FDR': 100 / 3,
            'precision': 200 / 3,
            'accuracy': 97,
            'IoU': 40,
            'correctness': 200 / 3,
            'completeness': 60,
            'quality': 100 * 20 / 46,
        }
    )


@pytest.mark.parametrize(('shift', 'quality'), [(4, 100), (5, 0)])
def test_center_lines_match_within_the_tolerance(shift, quality):
    scores = compute_scores(count_pixels(make_mask((5 + shift, 0, 40)), make_mask((5, 0, 40))))
    assert (scores['DSC'], scores['quality']) == (0, quality)


def test_center_lines_ignore_width():
    thick = make_mask(*[(y, 0, 50) for y in range(3, 8)])
    scores = compute_scores(count_pixels(thick, make_mask((5, 0, 50))))
    assert (scores['precision'], scores['quality']) == (20, 100)


@pytest.mark.parametrize(
    ('predicted', 'gt_mask', 'expected'),
    [
        (make_mask(), make_mask(), 100),
        (make_mask(), make_mask((5, 0, 9)), 0),
        (make_mask((5, 0, 9)), make_mask(), 0),
    ],
)
def test_zero_over_zero_is_perfect_only_when_both_are_empty(predicted, gt_mask, expected):
    scores = compute_scores(count_pixels(predicted, gt_mask))
    del scores['accuracy']
    assert scores.pop('FDR') == 100 - expected
    assert set(scores.values()) == {expected}


def test_mean_weights_images_and_pooled_score_weights_pixels():
    detected, missed = make_mask((5, 0, 10)), make_mask((5, 0, 40))
    summary = summarize_counts(
        [count_pixels(detected, detected), count_pixels(make_mask(), missed)]
    )
    assert (summary['TPR'], summary['pooled_TPR']) == (50, 20)


def test_count_pixels_raises_on_shape_mismatch():
    with pytest.raises(ValueError, match='Expected a prediction of shape'):
        count_pixels(np.zeros((1, 5)), np.zeros((4, 5)))
