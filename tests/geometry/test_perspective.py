import cv2
import numpy as np
import pytest

from plinspect_mm.geometry.perspective import compute_keystone_homography, warp_box, warp_image


def test_keystone_homography_shortens_one_side():
    corners = np.array([[[0.0, 0], [200, 0], [200, 100], [0, 100]]])
    warped = cv2.perspectiveTransform(corners, compute_keystone_homography((200, 100), 0, 0.4))[0]
    assert warped == pytest.approx(np.array([[40, 0], [160, 0], [200, 100], [0, 100]]), abs=1e-4)


@pytest.mark.parametrize('side', range(4))
def test_warped_box_bounds_warped_object(side):
    image = cv2.ellipse(np.zeros((200, 300, 3), np.uint8), (90, 60), (40, 25), 0, 0, 360, 255, -1)
    box, homography = (
        cv2.boundingRect(image[..., 0]),
        compute_keystone_homography((300, 200), side, 0.4),
    )
    expected = cv2.boundingRect((warp_image(image, homography)[..., 0] > 127).astype(np.uint8))
    assert warp_box(list(box), homography) == pytest.approx(expected, abs=1.5)
