import cv2
import numpy as np
import pytest

from plinspect_mm.structures import Detection, PowerLine, Prediction
from plinspect_mm.visualization import draw_overlay, encode_crop
from plinspect_mm.visualization.colors import DEFECT_COLOR, FITTING_COLOR, convert_to_bgr


def test_adjacent_wires_are_tinted_in_their_own_colors():
    mask = np.zeros((60, 200), bool)
    mask[10:19] = mask[20:29] = True
    lines = [PowerLine(np.array([[0.0, row], [199, row]]), 9, 1) for row in (14, 24)]
    overlay = draw_overlay(np.zeros((60, 200, 3), np.uint8), Prediction(mask=mask, lines=lines))
    expected = [[0, 138, 153]] * 2 + [[0, 0, 0]] + [[153, 54, 27]] * 2  # 60% of yellow and blue
    assert overlay[[10, 18, 19, 20, 28], 100].tolist() == expected


def test_only_defect_classes_are_red_and_drawn_on_top():
    fittings = [
        Detection((20, 40, 60, 70), 'Rust', 0.9),
        Detection((20, 40, 90, 70), 'broken', 0.9),
    ]
    overlay = draw_overlay(np.zeros((80, 99, 3), np.uint8), Prediction(fittings=fittings), ['rust'])
    colors = [tuple(overlay[55, column]) for column in (20, 90)]
    assert colors == [convert_to_bgr(DEFECT_COLOR), convert_to_bgr(FITTING_COLOR)]


@pytest.mark.parametrize(
    ('box_xyxy', 'expected_hw', 'expected_fraction'),
    [
        ((400, 100, 520, 160), (240, 240), 120 * 60 / 240**2),
        ((1940, 0, 2000, 30), (192, 192), 60 * 30 / 192**2),
        ((0, 100, 1000, 200), (96, 640), 1000 * 100 / 2000 / 300),
    ],
)
def test_crop_contains_the_whole_box(box_xyxy, expected_hw, expected_fraction):
    left, top, right, bottom = box_xyxy
    image = np.zeros((300, 2000, 3), np.uint8)
    image[top:bottom, left:right] = 255
    crop = cv2.imdecode(np.frombuffer(encode_crop(image, box_xyxy), np.uint8), cv2.IMREAD_COLOR)
    assert crop.shape[:2] == expected_hw
    assert (crop[..., 1] > 128).mean() == pytest.approx(expected_fraction, rel=0.15)
    assert image[..., 2].sum() == 255 * (right - left) * (bottom - top)
