"""Run a PyTorch detector on the images of many threads, which pre- and post-process in parallel."""

from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import torch
from mmcv.transforms import Compose
from mmdet.structures import DetDataSample
from mmdet.utils import get_test_pipeline_cfg

from plinspect_mm.inference.batcher import DynamicBatcher
from plinspect_mm.models.detectors.tiled_detector import TiledDetector
from plinspect_mm.models.utils.batch_prediction import (
    DetectorInput,
    get_default_batch_size,
    predict_batch,
)


class ModelRunner:
    """A thread-safe form of MMDetection's `inference_detector`.

    Resizing, tiling, stitching and post-processing run in the calling thread. Only the network
    is shared, and it takes inputs of equal size from all callers in one batch, without padding.

    Args:
        model: From `load_model`.

    Attributes:
        batcher: Its batch size is 1 on a CPU, where a larger batch is no faster.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        pipeline = deepcopy(get_test_pipeline_cfg(model.cfg))
        pipeline[0]['type'] = 'mmdet.LoadImageFromNDArray'
        self._pipeline = Compose(pipeline)
        self._is_tiled = type(model) is TiledDetector  # a subclass may override `test_step`
        if self._is_tiled:
            detect, batch_size = model.build_detect_function(), model.device_tiler.batch_size
        else:
            detect, batch_size = partial(predict_batch, model), get_default_batch_size(model)
        self.batcher = DynamicBatcher[DetectorInput, DetDataSample](detect, _get_shape, batch_size)

    def __call__(self, image: np.ndarray) -> DetDataSample:
        """Return the prediction for an (H, W, 3) uint8 BGR image.

        The dense maps of a `TiledDetector` without a post-processor keep the network's resolution.
        """
        data = self._pipeline({'img': image, 'img_id': 0})
        if not self._is_tiled:
            return self.batcher([(data['inputs'], data['data_samples'])])[0]
        batch = {key: [data[key]] for key in ('inputs', 'data_samples')}
        (sample,) = self.model.predict_tiled(batch, self.batcher)
        return self.model.post_process(sample) if self.model.post_processor else sample


def _get_shape(detector_input: DetectorInput) -> torch.Size:
    return detector_input[0].shape
