"""Reach the detector inside its wrappers."""

from typing import Any

from mmengine.model import BaseTTAModel, is_model_wrapper
from torch import nn


def unwrap_detector(model: nn.Module) -> Any:
    """Return `model` without any wrapper for distributed training, TTA or tiling.

    Its state dict has the keys of a checkpoint of `model`.
    """
    while is_model_wrapper(model) or isinstance(model, BaseTTAModel):
        model = model.get_submodule('module')
    # Unlike the `detector` of MMDetection's trackers, that of `TiledDetector` is no submodule.
    return vars(model).get('detector', model)
