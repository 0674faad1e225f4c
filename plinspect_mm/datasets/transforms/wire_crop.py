"""Cut a rotated and zoomed crop of a wire image, with its coverage target."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS

from plinspect_mm.datasets.transforms.sampling import (
    get_generator,
    rotate_and_flip,
    sample_log_uniform,
)
from plinspect_mm.geometry.raster import fill_polygons, to_opencv_affine

_SUPERSAMPLING = 4
_MAX_OFFSET = 0.35  # of the crop's side, between its center and the sampled location


@TRANSFORMS.register_module()
class RandomWireCrop(BaseTransform):
    """Turn a location from `WireCropDataset` into `img` and `gt_seg_map`, the wire coverage.

    Args:
        zoom: The range of the scale, relative to the working scale.
        close_up_zoom: The range for close-ups, in which wires are wide.
        close_up_probability: The probability of a close-up.
        upright_probability: The probability of a rotation of only a few degrees. Poles are
            easier to distinguish from wires in an upright image.
    """

    def __init__(
        self,
        zoom: Sequence[float] = (0.65, 1.35),
        close_up_zoom: Sequence[float] = (1.35, 3.5),
        close_up_probability: float = 0.13,
        upright_probability: float = 0.65,
    ) -> None:
        self.zoom, self.close_up_zoom = zoom, close_up_zoom
        self.close_up_probability = close_up_probability
        self.upright_probability = upright_probability

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        rng, image, size = get_generator(results), results['wire_image'], results['crop_size']
        low, high = self.close_up_zoom if rng.random() < self.close_up_probability else self.zoom
        scale = sample_log_uniform(low, high, rng) * image.to_working_scale
        linear = scale * rotate_and_flip(self._sample_angle(rng), rng)
        linear *= np.exp(rng.normal(0, 0.08, 2))

        source_side = size / scale
        margin_xy = np.minimum(0.45 * source_side, np.divide(image.size_wh, 2))
        center_xy = results['center_xy'] + rng.uniform(-_MAX_OFFSET, _MAX_OFFSET, 2) * source_side
        shift = size / 2 - linear @ np.clip(center_xy, margin_xy, image.size_wh - margin_xy)
        crop = cv2.warpAffine(
            image.pixels,
            to_opencv_affine(linear, shift),
            (size, size),
            flags=cv2.INTER_CUBIC if rng.random() < 0.3 else cv2.INTER_LINEAR,
            borderValue=(float(rng.choice([0, 116])),) * 3,  # black borders, and tile padding
        )
        polygons_xy = [polygon @ linear.T + shift for polygon in image.polygons_xy]
        return results | {
            'img': crop,
            'gt_seg_map': _compute_coverage(polygons_xy, size),
            'img_shape': (size, size),
            'ori_shape': (size, size),
            'channel_cdfs': image.channel_cdfs,
            'pixel_size': scale,
        }

    def _sample_angle(self, rng: np.random.Generator) -> float:
        if rng.random() < self.upright_probability:
            return rng.normal(0, 0.15)
        return rng.uniform(0, 2 * np.pi)


def _compute_coverage(polygons_xy: Sequence[np.ndarray], size: int) -> np.ndarray:
    """Return the (size, size) fraction of each pixel that the polygons cover.

    A wire is widened by 0.85 px, as it is on average when it is rasterized with its outline.
    """
    visible = [xy for xy in polygons_xy if (xy.max(0) > 0).all() and (xy.min(0) < size).all()]
    if not visible:
        return np.zeros((size, size), np.float32)
    mask = fill_polygons([xy * _SUPERSAMPLING for xy in visible], (size * _SUPERSAMPLING,) * 2)
    mask = cv2.dilate(mask, np.ones((3, 3), np.uint8)) * np.uint8(255)
    for _ in range(_SUPERSAMPLING.bit_length() - 1):  # OpenCV has a fast path for halving
        mask = cv2.resize(mask, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return mask / np.float32(255)
