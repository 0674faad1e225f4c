"""Expose a batch's image sizes to necks, which MMDetection calls with feature maps only."""

import functools
from contextvars import ContextVar
from typing import Any

from torch import Tensor

# The padded (height, width) of a batch, and the unpadded (height, width) of each of its images.
type BatchShapes = tuple[tuple[int, int], list[tuple[int, int]] | Tensor]

current_batch_shapes: ContextVar[BatchShapes | None] = ContextVar('batch_shapes', default=None)


def get_batch_shapes(inputs: Tensor, data_samples: list[Any] | None) -> BatchShapes:
    """Return the shapes of (B, C, H, W) `inputs`. An image without `img_shape` is unpadded."""
    height, width = inputs.shape[-2:]
    shapes = [sample.get('img_shape', (height, width)) for sample in data_samples or []]
    images_hw = [(min(shape[0], height), min(shape[1], width)) for shape in shapes]
    return (height, width), images_hw or [(height, width)] * len(inputs)


@functools.cache
def patch_detector_forward() -> None:
    """Wrap `BaseDetector.forward`, once, so that it sets `current_batch_shapes` while it runs."""
    from mmdet.models.detectors import BaseDetector

    upstream_forward = BaseDetector.forward

    @functools.wraps(upstream_forward)
    def forward(self: Any, inputs: Any, data_samples: Any = None, mode: str = 'tensor') -> Any:
        # Semi-supervised detectors take a dict of batches.
        has_shapes = isinstance(inputs, Tensor) and isinstance(data_samples, list)
        shapes = get_batch_shapes(inputs, data_samples) if has_shapes else None
        with current_batch_shapes.set(shapes):
            return upstream_forward(self, inputs, data_samples, mode)

    BaseDetector.forward = forward
