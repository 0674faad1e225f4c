import numpy as np
import pytest

from plinspect_mm.evaluation.functional.line_scores import (
    LineCounts,
    count_lines,
    summarize_line_counts,
)
from plinspect_mm.structures.power_line import PowerLine

FULL_HD = (1920, 1080)


def make_line(y, start, stop, width=1):
    return PowerLine(np.array([[start, y], [stop, y]], float), width, 1.0)


def make_cable(y, start, stop, width=1):
    return np.mgrid[start:stop, y : y + width].reshape(2, -1).T


def match_lines(lines, cables_xy, size_wh):
    gt_mask = np.zeros(size_wh[::-1], bool)
    for x, y in map(np.transpose, cables_xy):
        gt_mask[y, x] = True
    return count_lines(lines, cables_xy, gt_mask)


@pytest.mark.parametrize(
    ('line', 'expected'),
    [
        (make_line(104, 0, 399), (1, 1, 1, 1)),
        (make_line(106, 0, 399), (1, 0, 1, 0)),
        (make_line(100, 0, 780), (1, 1, 1, 1)),
        (make_line(100, 0, 830), (1, 0, 1, 1)),  # under half of the line is on the cable
        (make_line(100, 0, 180), (1, 1, 1, 0)),  # under half of the cable is on the line
    ],
)
def test_count_lines_requires_half_within_the_tolerance(line, expected):
    assert match_lines([line], [make_cable(100, 0, 400)], FULL_HD) == expected


def test_lengths_scale_with_the_image():
    cables = [make_cable(100, 0, 400), make_cable(500, 0, 200), make_cable(0, 0, 0)]
    assert match_lines([make_line(107, 0, 399)], cables, FULL_HD) == (1, 0, 2, 0)
    assert match_lines([make_line(107, 0, 399)], cables, (3840, 2160)) == (1, 1, 1, 1)


def test_wide_cable_is_recalled_by_a_line_of_its_width():
    cables = [make_cable(100, 0, 400, width=31)]
    assert match_lines([make_line(115, 0, 399, width=31)], cables, FULL_HD) == (1, 1, 1, 1)


def test_summary_pools_the_images():
    scores = summarize_line_counts([LineCounts(3, 1, 1, 1), LineCounts(1, 0, 1, 0)])
    assert scores == pytest.approx(dict(line_precision=25, cable_recall=50, line_F1=100 / 3))


@pytest.mark.parametrize(('cables', 'expected'), [([], 100), ([make_cable(9, 0, 400)], 0)])
def test_no_lines_scores_100_only_without_cables(cables, expected):
    assert set(summarize_line_counts([match_lines([], cables, FULL_HD)]).values()) == {expected}
