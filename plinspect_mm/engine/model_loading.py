"""Build a model from a config and a checkpoint, for inference."""

import sys
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import DATASETS, MODELS
from mmengine import Config
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.runner import CheckpointLoader

from plinspect_mm.engine.checkpoint_validation import (
    CheckpointMismatchError,
    get_checkpoint_classes,
    get_state_dict,
    validate_state_dict,
)
from plinspect_mm.engine.config_loading import load_config, wrap_config_errors
from plinspect_mm.errors import UsageError
from plinspect_mm.utils.cuda import find_cuda_error, get_local_cuda_device


def load_model(config: Path, checkpoint: str, device: str | None = None) -> Any:
    """Build a model in evaluation mode.

    MMDetection's `init_detector` only warns about a checkpoint that does not match the model.

    Args:
        device: By default this rank's GPU if an operation on it succeeds, or else the CPU.

    Returns:
        The model, with `cfg` and `dataset_meta['classes']` set.

    Raises:
        UsageError: The config, the checkpoint or the device cannot be used.
    """
    cfg = load_config(config)
    with wrap_config_errors(config):
        model = revert_sync_batchnorm(MODELS.build(cfg.model))
    model.cfg = cfg
    classes = _load_weights(model, checkpoint)
    with wrap_config_errors(config):
        model.dataset_meta = {'classes': classes or _get_dataset_classes(cfg)}
    try:
        model.to(torch.device(device or _select_device())).eval()
    except (RuntimeError, AssertionError) as error:
        raise UsageError(f'Cannot use the device {device!r}: {error}') from error
    return model


def _select_device() -> str:
    if not torch.cuda.is_available():
        return get_device()
    device = get_local_cuda_device()
    if cuda_error := find_cuda_error(device):
        print(f'Using the CPU, since {device} failed: {cuda_error}', file=sys.stderr)
        return 'cpu'
    return device


def _load_weights(model: Any, checkpoint_path: str) -> tuple[str, ...]:
    """Load a checkpoint into `model`, and return its class names."""
    try:
        # `CheckpointLoader.load_checkpoint` would log to standard output.
        load_checkpoint = CheckpointLoader._get_checkpoint_loader(checkpoint_path)
        checkpoint = load_checkpoint(checkpoint_path, 'cpu')
    except Exception as error:  # each scheme has its own errors
        raise UsageError(f'Cannot read the checkpoint {checkpoint_path}: {error}') from error
    if not isinstance(checkpoint, dict):
        raise UsageError(f'{checkpoint_path} is no checkpoint: it holds no dict')
    state_dict = get_state_dict(checkpoint)
    try:
        validate_state_dict(model, state_dict)
    except CheckpointMismatchError as error:
        raise UsageError(f'{checkpoint_path}: {error}') from error
    model.load_state_dict(state_dict, strict=False)
    return get_checkpoint_classes(checkpoint)


def _get_dataset_classes(cfg: Config) -> tuple[str, ...]:
    dataset = DATASETS.build(dict(cfg.test_dataloader.dataset, lazy_init=True))
    return dataset.metainfo['classes']
