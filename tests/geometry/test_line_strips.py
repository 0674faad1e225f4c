import cv2
import numpy as np
import pytest

from plinspect_mm import fit_wires
from plinspect_mm.geometry.line_strips import END_COLUMNS, STRIP_SHAPE, extract_strip


@pytest.mark.parametrize(
    'points_xy',
    [[(100, 200), (300, 200)], [(200, 90), (210, 310)], [(90, 90), (200, 230), (330, 280)]],
)
def test_strip_has_the_line_in_its_middle_rows_and_shows_both_ends(points_xy):
    image = np.zeros((400, 400, 3), np.uint8)
    cv2.polylines(image, [np.array(points_xy)], False, (255, 255, 255), 3)
    strip = extract_strip(image, np.array(points_xy, float))
    assert strip.shape == STRIP_SHAPE
    assert strip[47:49, END_COLUMNS:-END_COLUMNS].min() > 200
    assert not strip[:42].any() and not strip[-42:].any()
    assert not strip[:, : END_COLUMNS - 2].any() and not strip[:, 2 - END_COLUMNS :].any()


@pytest.mark.parametrize(('scale', 'expected'), [(1, [20, 180]), (0.5, [60, 140])])
def test_strip_reaches_80_pixels_to_each_side(scale, expected):
    image = np.tile(np.arange(200, dtype=np.uint8)[:, None, None], (1, 300, 3))
    strip = extract_strip(image, np.array([[100.0, 100], [200, 100]]), scale)
    assert strip[[0, -1], 48, 0].tolist() == expected


def test_strip_of_an_image_wider_than_int16():
    image = np.zeros((20, 100_000, 3), np.uint8)
    image[8:11, 50_000:] = 255
    middle_row = extract_strip(image, np.array([[0.0, 9], [99_999, 9]]))[48, :, 0]
    assert middle_row[[20, 44, 52, 80]].tolist() == [0, 0, 255, 255]


@pytest.mark.parametrize('output_wh', [(300, 200), (600, 400), (1200, 800)])
def test_verifier_gets_input_pixels_and_rescores_or_removes_lines(output_wh):
    scores = np.zeros((400, 600), np.float32)
    scores[96:104] = scores[296:304] = 0.9

    def verify(polylines_xy):
        rows = np.array([points_xy[:, 1].mean() for points_xy in polylines_xy])
        assert sorted(rows) == pytest.approx([99.5, 299.5], abs=0.3)
        return np.where(rows < 200, 0.4, 0.05)

    fit = fit_wires(scores, output_wh=output_wh, verify=verify, min_score=0.5)
    assert [line.score for line in fit.lines] == pytest.approx([6 / 7], abs=0.01)
    upper_half, lower_half = np.split(fit.mask, 2)
    assert upper_half.any() and not lower_half.any()


def test_verifier_is_not_called_without_lines():
    assert not fit_wires(np.zeros((40, 60), np.float32), verify=pytest.fail).lines
