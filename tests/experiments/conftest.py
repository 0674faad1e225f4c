import cv2
import pytest
from mmengine import dump


@pytest.fixture(scope='session')
def scene_directory(scene, tmp_path_factory):
    """A LabelMe dataset of one rendered image, on which the shipped wire model scores well."""
    directory = tmp_path_factory.mktemp('scene')
    image, mask = (layer[:360, 640:1280] for layer in scene)  # no wires cross here
    contours, _ = cv2.findContours(mask.astype('uint8'), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    shapes = [dict(label='cable', points=(xy.reshape(-1, 2) + 0.5).tolist()) for xy in contours]
    cv2.imwrite(directory / 'a.png', image)
    dump(dict(shapes=shapes), directory / 'a.json')
    return directory
