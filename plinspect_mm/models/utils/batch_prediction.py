"""Run a detector on a list of images, at a batch size that suits its device."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from mmdet.structures import DetDataSample, SampleList
from mmengine.model import BaseModel
from torch import Tensor

type DetectorInput = tuple[Tensor, DetDataSample]  # a (3, H, W) uint8 image and its sample

_GPU_BATCH_SIZE = 4


def is_on_gpu(model: BaseModel) -> bool:
    """Return whether `model` predicts on a CUDA device."""
    return torch.device(model.data_preprocessor.device).type == 'cuda'


def get_default_batch_size(model: BaseModel) -> int:
    """Return 1 on a CPU, where a larger batch is no faster."""
    return _GPU_BATCH_SIZE if is_on_gpu(model) else 1


@torch.no_grad()
def predict_batch(
    model: BaseModel, inputs: Sequence[DetectorInput], half_precision: bool = False
) -> SampleList:
    """Return the prediction for each input. `half_precision` applies only on a GPU."""
    images, samples = map(list, zip(*inputs, strict=True))
    with torch.autocast('cuda') if half_precision and is_on_gpu(model) else nullcontext():
        return model.test_step({'inputs': images, 'data_samples': samples})
