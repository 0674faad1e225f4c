"""Draw true positives, false positives and misses, for `evaluate` and `test --show-dir`."""

from collections.abc import Iterable
from typing import Literal

import cv2
import numpy as np

from plinspect_mm.evaluation.functional.cables import find_mask_pixels

type Outcome = Literal['true positive', 'false positive', 'missed']

OUTCOME_BGR: dict[Outcome, tuple[int, int, int]] = {
    'missed': (0, 220, 255),
    'false positive': (60, 50, 255),
    'true positive': (200, 230, 0),
}
_BACKGROUND_BRIGHTNESS = 0.65
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_wire_errors(image: np.ndarray, predicted: np.ndarray, gt_mask: np.ndarray) -> np.ndarray:
    """Return a gray copy of a BGR image, with each wire pixel in the color of its outcome.

    Args:
        image: It may be smaller than the masks. A thin wire then stays connected.
        predicted: (H, W), nonzero on wires.
        gt_mask: (H, W) booleans.
    """
    canvas, predicted = _dim_image(image), predicted.astype(bool, copy=False)
    pixels_xy = find_mask_pixels(predicted | gt_mask)
    is_predicted, is_gt = (mask[pixels_xy[:, 1], pixels_xy[:, 0]] for mask in (predicted, gt_mask))
    x, y = (pixels_xy * canvas.shape[1::-1] // gt_mask.shape[::-1]).T
    selections = ~is_predicted, ~is_gt, is_predicted & is_gt
    for color, is_selected in zip(OUTCOME_BGR.values(), selections, strict=True):
        canvas[y[is_selected], x[is_selected]] = color
    return _append_legend(canvas)


def draw_box_errors(
    image: np.ndarray, boxes: Iterable[tuple[Outcome, np.ndarray, str]]
) -> np.ndarray:
    """Return a gray copy of a BGR image with boxes, each given as (outcome, xywh, caption)."""
    canvas, scale = _dim_image(image), _get_font_scale(image)
    thickness = round(3 * scale)
    for outcome, box_xywh, caption in boxes:
        left, top, width, height = np.rint(box_xywh).astype(int).tolist()
        color = OUTCOME_BGR[outcome]
        cv2.rectangle(canvas, (left, top), (left + width, top + height), color, thickness)
        origin_xy = max(left, 0), max(top - 2 * thickness, round(25 * scale))
        cv2.putText(canvas, caption, origin_xy, _FONT, scale, color, 1, cv2.LINE_AA)
    return _append_legend(canvas)


def _dim_image(image: np.ndarray) -> np.ndarray:
    gray = cv2.convertScaleAbs(
        cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), alpha=_BACKGROUND_BRIGHTNESS
    )
    return cv2.cvtColor(gray, cv2.COLOR_GRAY2BGR)


def _get_font_scale(image: np.ndarray) -> float:
    return max(image.shape[1] / 2000, 0.35)


def _append_legend(canvas: np.ndarray) -> np.ndarray:
    """Add a strip below the image, where it hides no pixel."""
    scale = _get_font_scale(canvas)
    legend, left = np.zeros((round(44 * scale), canvas.shape[1], 3), np.uint8), round(12 * scale)
    for outcome, color in reversed(OUTCOME_BGR.items()):
        cv2.putText(legend, outcome, (left, round(31 * scale)), _FONT, scale, color, 1, cv2.LINE_AA)
        left += cv2.getTextSize(outcome, _FONT, scale, 1)[0][0] + round(40 * scale)
    return np.vstack([canvas, legend])
