"""Morphological erosion: the power line paper's baseline for CDGFA."""

import cv2
import numpy as np
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.structures import PixelData

from plinspect_mm.structures.wire_maps import get_wire_scores


@MODELS.register_module()
class Erosion:
    """A post-processor that sets `pred_wire_map.mask` to the eroded (1, H, W) wire mask.

    Args:
        size: The side of the square kernel, in pixels.
        threshold: The score above which a pixel or an instance is wire.
    """

    def __init__(self, size: int = 3, threshold: float = 0.5) -> None:
        self.kernel, self.threshold = np.ones((size, size), np.uint8), threshold

    def __call__(self, sample: DetDataSample) -> DetDataSample:
        mask = get_wire_scores(sample, self.threshold, None) > self.threshold
        eroded = cv2.erode(mask.view(np.uint8), self.kernel).view(bool)
        sample.pred_wire_map = PixelData(mask=torch.from_numpy(eroded)[None])
        return sample
