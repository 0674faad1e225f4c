"""Mixed precision on a CPU, which MMEngine's `--amp` does not support."""

from collections.abc import Callable
from typing import Any

import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from plinspect_mm.engine.model_unwrapping import unwrap_detector


@HOOKS.register_module()
class BFloat16Hook(Hook):
    """Train a detector's modules, except its heads, in bfloat16 if the device supports it.

    Heads and losses stay in float32: bfloat16 would quantize box coordinates to several pixels.
    """

    def before_train(self, runner: Runner) -> None:
        model = unwrap_detector(runner.model)
        device = next(model.parameters()).device.type
        if has_bfloat16(device):
            for name, module in model.named_children():
                if not name.endswith('head') and list(module.parameters()):
                    module.forward = _wrap_with_autocast(module, device)


def has_bfloat16(device: str) -> bool:
    """Return whether the device type `device` has native bfloat16 arithmetic."""
    if device == 'cuda':
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == 'cpu' and bool(torch.cpu.get_capabilities().get('avx512_bf16'))


def _wrap_with_autocast(module: nn.Module, device: str) -> Callable[..., Any]:
    forward = module.forward

    def to_channels_last(tensor: Tensor) -> Tensor:
        return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor

    def to_float32(tensor: Tensor) -> Tensor:
        return tensor.float() if tensor.dtype == torch.bfloat16 else tensor

    def autocast_forward(*args: Any, **kwargs: Any) -> Any:
        if not module.training:
            return forward(*args, **kwargs)
        with torch.autocast(device, torch.bfloat16):
            output = forward(*tree_map_only(Tensor, to_channels_last, args), **kwargs)
        return tree_map_only(Tensor, to_float32, output)

    return autocast_forward
