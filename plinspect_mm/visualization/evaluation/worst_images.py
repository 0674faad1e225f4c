"""Select and draw the images with the most errors."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from plinspect_mm.errors import BadImageError
from plinspect_mm.evaluation.functional.error_drawing import (
    Outcome,
    draw_box_errors,
    draw_wire_errors,
)
from plinspect_mm.evaluation.functional.wire_scores import compute_scores
from plinspect_mm.evaluation.offline.labels import LabeledImage
from plinspect_mm.evaluation.offline.results import BoxResults, WireResults
from plinspect_mm.geometry.raster import resize_image, scale_size
from plinspect_mm.utils.image_io import read_image
from plinspect_mm.visualization.evaluation.tables import count_box_outcomes

MAX_IMAGE_COUNT = 12
_MAX_SIDE = 1920


class Drawing(NamedTuple):
    """The errors of one prediction in one image, as (H, W, 3) BGR `pixels`."""

    image_name: str
    prediction_name: str
    caption: str
    pixels: np.ndarray


def draw_worst_wires(wires: WireResults) -> Iterator[Drawing]:
    """Yield every prediction's drawing of the images where some prediction has the lowest DSC."""
    scores = np.array(
        [[compute_scores(x.pixels)['DSC'] for x in xs] for xs in wires.counts.values()]
    )
    for index in _select_worst(100 - scores):
        image = wires.images[index]
        assert image.size_wh
        background = _read_background(image, image.size_wh)
        gt_mask = image.load_cables(wires.classes).mask
        for (name, predictions), score in zip(
            wires.predictions.items(), scores[:, index], strict=True
        ):
            pixels = draw_wire_errors(background, predictions[index].load_mask(image), gt_mask)
            yield Drawing(image.name, name, f'DSC {score:.1f}', pixels)


def draw_worst_boxes(boxes: BoxResults) -> Iterator[Drawing]:
    """Yield every prediction's drawing of the images where some prediction has the most errors."""
    counts = np.array([count_box_outcomes(boxes, name) for name in boxes.analyses])
    gt, classes = boxes.evaluator.gt, boxes.evaluator.classes
    for index in _select_worst(counts[..., 1:].sum(-1)):
        image, gt_boxes = boxes.images[index], gt.boxes_xywh[gt.image_indices == index]
        right, bottom = (gt_boxes[:, :2] + gt_boxes[:, 2:]).max(0, initial=_MAX_SIDE / 4)
        size_wh = image.size_wh or (round(right), round(bottom))
        background = _read_background(image, size_wh)
        scale = background.shape[1] / size_wh[0]
        for (name, analysis), image_counts in zip(
            boxes.analyses.items(), counts[:, index], strict=True
        ):
            predicted = analysis.predicted
            marks: list[tuple[Outcome, np.ndarray, str]] = []
            rows_by_outcome: dict[Outcome, np.ndarray] = {
                'true positive': analysis.true_positives,
                'false positive': analysis.false_positives,
            }
            for outcome, rows in rows_by_outcome.items():
                for row in rows[predicted.image_indices[rows] == index]:
                    text = f'{classes[predicted.labels[row]]} {predicted.scores[row]:.2f}'
                    marks.append((outcome, predicted.boxes_xywh[row] * scale, text))
            for row in analysis.missed[gt.image_indices[analysis.missed] == index]:
                marks.append(('missed', gt.boxes_xywh[row] * scale, classes[gt.labels[row]]))
            caption = '{} true positive, {} false positive, {} missed'.format(*image_counts)
            yield Drawing(image.name, name, caption, draw_box_errors(background, marks))


def _select_worst(errors: np.ndarray) -> list[int]:
    """Return image indices by descending error, given (prediction count, image count) errors."""
    worst = errors.max(axis=0)
    return [index for index in (-worst).argsort(stable=True)[:MAX_IMAGE_COUNT] if worst[index] > 0]


def _read_background(image: LabeledImage, size_wh: tuple[int, int]) -> np.ndarray:
    """Return the image at the size of a drawing, or black if it is absent or unreadable."""
    drawing_wh = scale_size(size_wh, min(_MAX_SIDE / max(size_wh), 1))
    if image.path:
        with suppress(BadImageError):  # the scores do not depend on its pixels
            return resize_image(read_image(image.path, min(drawing_wh)), drawing_wh)
    return np.zeros((*drawing_wh[::-1], 3), np.uint8)
