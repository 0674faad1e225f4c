"""Test-time resizing. Unlike `Resize`, these transforms average pixels and so do not alias."""

from collections.abc import Sequence
from typing import Any

from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS

from plinspect_mm.geometry.raster import (
    compute_fit_scale,
    compute_working_scale,
    resize_image,
    scale_size,
)


def _rescale_image(results: dict[str, Any], scale: float) -> dict[str, Any]:
    size_wh = results['img'].shape[1::-1]
    width, height = scale_size(size_wh, scale)
    results['img'] = resize_image(results['img'], (width, height))
    results['img_shape'] = (height, width)
    results['scale_factor'] = (width / size_wh[0], height / size_wh[1])
    return results


@TRANSFORMS.register_module()
class ResizeToWireScale(BaseTransform):
    """Resize `img` to the working scale of the wire network. Annotations are not resized."""

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        return _rescale_image(results, compute_working_scale(results['img'].shape[1::-1]))


@TRANSFORMS.register_module()
class ResizeToFit(BaseTransform):
    """Resize `img`, keeping its aspect ratio. Annotations are not resized.

    Args:
        scale: The limits of the long and the short side, in either order.
    """

    def __init__(self, scale: Sequence[int]) -> None:
        self.scale = scale

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        return _rescale_image(results, compute_fit_scale(results['img'].shape[1::-1], self.scale))
