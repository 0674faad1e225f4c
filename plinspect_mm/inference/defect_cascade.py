"""Find defects with a second model, on full-resolution crops of the first model's insulators."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import override

import numpy as np
import shapely

from plinspect_mm.inference.predictor import Predictor
from plinspect_mm.structures.prediction import Detection, Prediction, get_class_threshold
from plinspect_mm.utils.hashing import hash_values

_MIN_INSULATOR_SCORE = 0.45  # whatever `--min-score` is: on other objects, every defect is false
_MIN_SHORT_SIDE, _MIN_LONG_SIDE = 40, 200  # pixels. A smaller string does not resolve a defect.
_MARGIN = 0.12  # of an insulator's long side, around its box
_MAX_CROP_COUNT = 8


class DefectCascade(Predictor):
    """Reports the boxes of `detector`, with its defects replaced by those of `defect_detector`.

    In an image of a whole tower, a defect is a few pixels wide at the first model's input size.
    The second model sees each insulator at the size of the close-ups that it was trained on.
    """

    def __init__(self, detector: Predictor, defect_detector: Predictor) -> None:
        self.detector, self.defect_detector = detector, defect_detector
        self.name = f'{detector.name} + {defect_detector.name}'
        self.classes, self.kinds = detector.classes, detector.kinds
        self.post_processor = detector.post_processor
        if isinstance(thresholds := detector.post_processor.min_fitting_score, Mapping):
            defect_thresholds = {
                name: get_class_threshold(defect_detector.post_processor.min_fitting_score, name)
                for name in self.post_processor.defect_classes
            }
            thresholds = {**thresholds, **defect_thresholds}
            self.post_processor = replace(self.post_processor, min_fitting_score=thresholds)

    @override
    def hash_model(self) -> str:
        return hash_values(self.detector.hash_model(), self.defect_detector.hash_model())

    @override
    def predict(self, image: np.ndarray) -> Prediction:
        defect_classes = self.post_processor.defect_classes
        fittings = self.detector.predict(image).fittings
        fittings = [fitting for fitting in fittings if fitting.label not in defect_classes]
        insulators = shapely.union_all([shapely.box(*box) for box in _list_insulators(fittings)])
        regions = select_regions(fittings, (image.shape[1], image.shape[0]))
        for left, top, right, bottom in regions:
            crop = np.ascontiguousarray(image[top:bottom, left:right])
            for defect in self.defect_detector.predict(crop).fittings:
                if defect.label not in defect_classes:
                    continue
                box_xyxy = np.add(defect.box_xyxy, (left, top) * 2)
                if insulators.intersects(shapely.box(*box_xyxy).centroid):
                    fittings.append(replace(defect, box_xyxy=tuple(box_xyxy.tolist())))
        return Prediction(fittings=sorted(fittings, key=lambda fitting: -fitting.score))


def select_regions(fittings: Sequence[Detection], image_wh: tuple[int, int]) -> list[list[int]]:
    """Return disjoint pixel boxes around the resolved insulators, largest first.

    Overlapping regions are merged, so that no defect is found twice.
    """
    regions = np.array([_add_margin(box) for box in _list_insulators(fittings)], object)
    while True:
        merged = shapely.envelope(shapely.get_parts(shapely.union_all(regions)))
        if len(merged) == len(regions):
            break
        regions = merged
    largest = sorted(regions, key=lambda region: -region.area)[:_MAX_CROP_COUNT]
    boxes = np.reshape([region.bounds for region in largest], (-1, 4))
    return boxes.clip(0, image_wh * 2).round().astype(int).tolist()


def _add_margin(box_xyxy: tuple[float, ...]) -> shapely.Polygon:
    long_side = np.subtract(box_xyxy[2:], box_xyxy[:2]).max()
    return shapely.box(*box_xyxy).buffer(_MARGIN * long_side, join_style='mitre')


def _list_insulators(fittings: Sequence[Detection]) -> Iterator[tuple[float, ...]]:
    for fitting in fittings:
        if fitting.label != 'insulator' or fitting.score < _MIN_INSULATOR_SCORE:
            continue
        short_side, long_side = sorted(np.subtract(fitting.box_xyxy[2:], fitting.box_xyxy[:2]))
        if short_side >= _MIN_SHORT_SIDE and long_side >= _MIN_LONG_SIDE:
            yield fitting.box_xyxy
