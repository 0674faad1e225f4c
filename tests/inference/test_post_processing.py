import numpy as np
import pytest

from plinspect_mm.geometry.cdgfa import FitSettings
from plinspect_mm.inference import PostProcessor
from plinspect_mm.structures.prediction import Detection, Prediction


def test_each_class_has_its_own_threshold_or_the_default():
    cases = [('insulator', 0.6), ('insulator', 0.59), ('bolt', 0.3), ('bolt', 0.29)]
    detections = [Detection((0, 0, 1, 1), *case) for case in cases]
    post_processor = PostProcessor(min_fitting_score={'insulator': 0.6})
    assert post_processor(Prediction(fittings=detections)).fittings == detections[::2]


@pytest.mark.parametrize(('min_score', 'expected_rows'), [(None, [10, 50]), (0.7, [10])])
def test_min_score_drops_lines_with_their_pixels(min_score, expected_rows):
    scores = np.zeros((100, 300), np.float32)
    scores[10:14], scores[50:54] = 0.9, 0.6
    post_processor = PostProcessor(FitSettings(min_score=0.5)).override_min_score(min_score)
    prediction = post_processor(Prediction(wire_scores=scores))
    assert len(prediction.lines) == len(expected_rows)
    assert np.flatnonzero(prediction.mask.any(1))[::4].tolist() == expected_rows
