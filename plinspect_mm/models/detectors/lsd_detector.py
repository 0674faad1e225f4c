"""The line segment detector (LSD): the power line paper's baseline without training."""

from typing import Any, NoReturn

import numpy as np
import torch
from mmdet.models.detectors import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmengine.structures import PixelData
from torch import Tensor, nn

from plinspect_mm.geometry.line_segments import draw_line_segments
from plinspect_mm.geometry.raster import resize_map


@MODELS.register_module()
class LSDDetector(BaseDetector):
    """OpenCV's LSD as a detector of `pred_wire_map.scores`. Its checkpoint is `untrained://`.

    Args:
        min_length: The minimum length of a segment, in pixels at 4K resolution.
    """

    def __init__(self, min_length: float = 100.0) -> None:
        super().__init__(dict(type='DetDataPreprocessor'))
        self.min_length = min_length
        self.unused = nn.Parameter(torch.zeros(()))  # DDP rejects a model without parameters

    def predict(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> SampleList:
        for image, sample in zip(batch_inputs, batch_data_samples, strict=True):
            height, width = sample.img_shape
            pixels = image[:, :height, :width].permute(1, 2, 0).byte().contiguous().cpu().numpy()
            mask = draw_line_segments(pixels, self.min_length)[None].astype(np.float32)
            scores = resize_map(mask, (sample.ori_shape[1], sample.ori_shape[0]))
            sample.pred_wire_map = PixelData(scores=torch.from_numpy(scores))
        return batch_data_samples

    def loss(self, *args: Any) -> NoReturn:
        raise NotImplementedError(
            'LSDDetector has no trainable network: it supports only prediction'
        )

    extract_feat = _forward = loss
