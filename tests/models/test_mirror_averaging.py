import plinspect_mm.plugin  # noqa: F401

# isort: split
import numpy as np
import pytest
from mmdet.apis import inference_detector, init_detector

from plinspect_mm.paths import INSULATOR_CHECKPOINT, INSULATOR_CONFIG


@pytest.mark.parametrize('axis', [0, 1])
def test_flipped_image_gives_the_flipped_box(insulator_photo, axis):
    model = init_detector(str(INSULATOR_CONFIG), str(INSULATOR_CHECKPOINT), device='cpu')
    image = insulator_photo[:640, :896]  # neither resized nor padded
    plain, mirrored = (
        inference_detector(model, view.copy()).pred_instances
        for view in (image, np.flip(image, axis))
    )
    left, top, right, bottom = plain.bboxes[0].tolist()
    expected = [[left, 640 - bottom, right, 640 - top], [896 - right, top, 896 - left, bottom]]
    assert mirrored.bboxes[0].tolist() == pytest.approx(expected[axis], abs=0.01)
    assert mirrored.scores[0].item() == pytest.approx(plain.scores[0].item(), abs=1e-4)
