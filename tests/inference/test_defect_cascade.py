import numpy as np

from plinspect_mm.inference import PostProcessor, Predictor
from plinspect_mm.inference.defect_cascade import DefectCascade, select_regions
from plinspect_mm.structures.prediction import Detection, Prediction


class FixedPredictor(Predictor):
    name, classes, kinds = 'fixed', ('insulator', 'broken'), ('fittings',)

    def __init__(self, fittings, thresholds):
        self.fittings, self.shapes = fittings, []
        self.post_processor = PostProcessor(min_fitting_score=thresholds)

    def predict(self, image):
        self.shapes.append(image.shape[:2])
        return Prediction(fittings=self.fittings)

    def hash_model(self):
        return str(self.fittings)


def make_insulator(*box_xyxy, score=0.9):
    return Detection(box_xyxy, 'insulator', score)


def test_defects_come_from_the_crop_with_the_second_models_threshold():
    insulator = make_insulator(500, 300, 1000, 400)
    first = FixedPredictor([insulator, Detection((0, 0, 9, 9), 'broken', 0.9)], {'broken': 0.8})
    second = FixedPredictor(
        [make_insulator(0, 0, 9, 9), Detection((100, 70, 120, 90), 'broken', 0.5)], {'broken': 0.4}
    )
    second.fittings.append(Detection((0, 0, 20, 20), 'broken', 0.9))  # in the margin
    fittings = DefectCascade(first, second)(np.zeros((800, 1020, 3), np.uint8)).fittings
    assert second.shapes == [(220, 580)]
    assert fittings == [insulator, Detection((540, 310, 560, 330), 'broken', 0.5)]


def test_small_and_weak_insulators_and_other_classes_get_no_region():
    fittings = [
        make_insulator(0, 0, 150, 100),
        make_insulator(0, 0, 500, 30),
        make_insulator(0, 0, 500, 100, score=0.2),
        Detection((0, 0, 500, 100), 'spacer', 0.9),
    ]
    assert select_regions(fittings, (1000, 1000)) == []


def test_regions_are_merged_until_disjoint():
    corner = [make_insulator(100, 100, 600, 150), make_insulator(100, 100, 150, 600)]
    inside, apart = make_insulator(400, 400, 600, 450), make_insulator(800, 100, 850, 300)
    regions = select_regions([apart, *corner, inside], (1000, 1000))
    assert regions == [[40, 40, 660, 660], [776, 76, 874, 324]]
