"""Convert 16-bit, 32-bit and floating-point images to 8 bits.

Files rarely declare their value range: a camera stores 12-bit samples in a 16-bit TIFF as they
are. The range is therefore inferred from the values.
"""

import cv2
import numpy as np

_SENSOR_BIT_DEPTHS = (8, 10, 12, 14, 16)
_MAX_UNIT_RANGE_VALUE = 8.0  # in a range of [0, 255], an image with no higher value would be black
_FLOAT_OVERSHOOT = 1.1  # sharpening and resampling exceed the nominal range


def convert_to_uint8(image: np.ndarray) -> np.ndarray:
    """Scale an image of any dtype from its inferred range to [0, 255]. uint8 is returned as is."""
    if image.dtype == np.uint8:
        return image
    if image.dtype == np.uint16:
        return np.minimum(image >> (_infer_bit_depth(image) - 8), 255).astype(np.uint8)
    values = np.nan_to_num(image.astype(np.float32), nan=0, posinf=0, neginf=0).clip(min=0)
    return (values * (255 / _infer_white_level(values)) + 0.5).clip(max=255).astype(np.uint8)


def _infer_bit_depth(image: np.ndarray) -> int:
    """Return the lowest sensor bit depth that holds the values of a uint16 image."""
    counts = cv2.calcHist([image.reshape(len(image), -1)], [0], None, [2**16], [0, 2**16])
    # The highest value is ignored, because it also marks missing data and defective pixels.
    values = np.flatnonzero(counts.ravel()[:-1])
    if not ((values % 256).any() and (values % 257).any()):
        return 16  # converted from 8 bits, however dark it is
    return next(depth for depth in _SENSOR_BIT_DEPTHS if values[-1] < 2**depth)


def _infer_white_level(values: np.ndarray) -> float:
    """Return the value that represents white in a non-negative float image."""
    positive_values = values[values > 0]
    # A percentile, so that specular highlights do not determine the range.
    peak = float(np.percentile(positive_values, 99.9)) if positive_values.size else 0.0
    if peak <= _MAX_UNIT_RANGE_VALUE:
        return 1.0
    levels = (2**depth - 1 for depth in _SENSOR_BIT_DEPTHS)
    return next((level for level in levels if peak <= _FLOAT_OVERSHOOT * level), peak)
