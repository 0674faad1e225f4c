"""Compute a frozen backbone's features once per training image, instead of once per epoch."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.modules.batchnorm import _BatchNorm

from plinspect_mm.compat.batch_padding import (
    current_batch_shapes,
    get_batch_shapes,
    patch_detector_forward,
)
from plinspect_mm.engine.model_unwrapping import unwrap_detector
from plinspect_mm.errors import UsageError
from plinspect_mm.utils.atomic_write import write_atomically
from plinspect_mm.utils.hashing import hash_bytes, hash_values

_MAX_STRIDE = 32


@HOOKS.register_module()
class FeatureCacheHook(Hook):
    """Store the training features of a frozen backbone on disk, as float16.

    An entry's key is the hash of the backbone and of the augmented image, so no entry can be stale,
    and runs may share a directory. A hit and a miss give the same values. It saves time only if the
    augmentation has few outcomes, as flips do. Validation does not use it.

    Args:
        directory: Where the entries are stored. It may be deleted at any time between runs.
        max_gigabytes: No entry is added once the directory has this size.
    """

    priority = 'LOW'  # after BFloat16Hook, so that only a miss runs under its wrapper

    def __init__(
        self, directory: str = 'work_dirs/feature_cache', max_gigabytes: float = 20
    ) -> None:
        self.directory, self.max_bytes = Path(directory), max_gigabytes * 1e9

    def before_train(self, runner: Runner) -> None:
        backbone = unwrap_detector(runner.model).train().backbone
        if any(parameter.requires_grad for parameter in backbone.parameters()) or any(
            isinstance(module, _BatchNorm) and module.training for module in backbone.modules()
        ):
            raise UsageError(
                'FeatureCacheHook requires a backbone with frozen weights and batch norms, '
                'such as a ResNet with frozen_stages=4'
            )
        weight_hashes = map(_hash_tensor, backbone.state_dict().values())
        backbone_hash = hash_values(sorted(runner.cfg.model.backbone.items()), *weight_hashes)
        used_bytes = sum(path.stat().st_size for path in self.directory.glob('*/*.pt'))
        backbone.forward = _CachedForward(
            backbone, self.directory / backbone_hash, self.max_bytes - used_bytes
        )
        patch_detector_forward()


class _CachedForward:
    def __init__(self, backbone: nn.Module, directory: Path, free_bytes: float) -> None:
        self.backbone, self.directory, self.free_bytes = backbone, directory, free_bytes
        self.forward: Callable[[Tensor], Sequence[Tensor]] = backbone.forward

    def __call__(self, images: Tensor) -> Sequence[Tensor]:
        if not self.backbone.training:
            return self.forward(images)
        batch_hw, images_hw = current_batch_shapes.get() or get_batch_shapes(images, None)
        levels_by_image = []
        # Each image runs alone, so that its entry does not depend on the rest of the batch.
        for image, (height, width) in zip(images, images_hw, strict=True):
            padding = 0, -width % _MAX_STRIDE, 0, -height % _MAX_STRIDE
            padded = F.pad(image[None, :, :height, :width], padding)
            levels_by_image.append(
                [
                    _resize_to_batch(level, padded.shape[-1] // level.shape[-1], batch_hw)
                    for level in self._load_or_compute(padded)
                ]
            )
        return tuple(torch.cat(level).float() for level in zip(*levels_by_image, strict=True))

    def _load_or_compute(self, image: Tensor) -> list[Tensor]:
        path = self.directory / f'{_hash_tensor(image)}.pt'
        if path.exists():
            return torch.load(path, image.device, weights_only=True)
        levels = [level.half() for level in self.forward(image)]
        self.free_bytes -= sum(level.nbytes for level in levels)
        if self.free_bytes >= 0:
            with write_atomically(path) as temporary_path, temporary_path.open('wb') as file:
                torch.save(levels, file)
        return levels


def _resize_to_batch(level: Tensor, stride: int, batch_hw: tuple[int, int]) -> Tensor:
    """Zero-pad or crop an image's `level` to the size that it has in a batch of `batch_hw`."""
    height, width = (math.ceil(side / stride) for side in batch_hw)
    return F.pad(level, (0, width - level.shape[-1], 0, height - level.shape[-2]))


def _hash_tensor(tensor: Tensor) -> str:
    return hash_values(tuple(tensor.shape), hash_bytes(tensor.cpu().numpy().tobytes()))
