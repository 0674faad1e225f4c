"""Rotate and mirror images according to their EXIF orientation."""

import cv2
import numpy as np

_ROTATIONS = {3: cv2.ROTATE_180, 6: cv2.ROTATE_90_CLOCKWISE, 8: cv2.ROTATE_90_COUNTERCLOCKWISE}
_FLIP_CODES = {2: 1, 4: 0, 7: -1}


def apply_orientation(image: np.ndarray, orientation: int) -> np.ndarray:
    """Return the upright version of an (H, W) or (H, W, C) image stored with `orientation` 1-8."""
    if orientation in _ROTATIONS:
        return cv2.rotate(image, _ROTATIONS[orientation])
    if orientation in (5, 7):
        image = cv2.transpose(image)
    return cv2.flip(image, _FLIP_CODES[orientation]) if orientation in _FLIP_CODES else image
