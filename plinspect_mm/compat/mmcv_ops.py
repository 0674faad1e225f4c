"""Differentiable torchvision and PyTorch versions of mmcv's ops, with mmcv's signatures."""

from collections.abc import Callable
from typing import Any

import torch
import torchvision.ops
from torch import Tensor
from torch.nn import functional as F
from torch.nn.modules.utils import _pair


def deform_conv2d(
    features: Tensor,
    offset: Tensor,
    weight: Tensor,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    *_: object,  # torchvision infers the groups from the shapes
) -> Tensor:
    return torchvision.ops.deform_conv2d(features, offset, weight, None, stride, padding, dilation)


def modulated_deform_conv2d(
    features: Tensor,
    offset: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    *_: object,
) -> Tensor:
    # DyHead passes the offsets of a larger map. mmcv reinterprets the start of that buffer in the
    # output's shape, and the published weights were trained with that behavior.
    pairs = (features.shape[2:], weight.shape[2:], *map(_pair, (stride, padding, dilation)))
    size_hw = [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in zip(*pairs, strict=True)]

    def reshape_to_output(maps: Tensor) -> Tensor:
        shape = torch.Size([maps.shape[1], *size_hw])
        return maps.flatten(1)[:, : shape.numel()].unflatten(1, shape)

    offset, mask = reshape_to_output(offset), reshape_to_output(mask)
    return torchvision.ops.deform_conv2d(
        features, offset, weight, bias, stride, padding, dilation, mask
    )


def masked_conv2d(
    features: Tensor, mask: Tensor, weight: Tensor, bias: Tensor, padding: Any = 0, stride: int = 1
) -> Tensor:
    return F.conv2d(features, weight, bias, stride, padding) * (mask > 0)


def carafe(features: Tensor, masks: Tensor, kernel_size: int, groups: int, scale: int) -> Tensor:
    """Upsample by `scale`: each output pixel weights its source neighborhood by `masks`."""
    batch_size, _, height, width = features.shape
    neighborhoods = F.unfold(features, kernel_size, padding=kernel_size // 2)
    neighborhoods = neighborhoods.view(batch_size, groups, -1, kernel_size**2, height, width)
    kernels = masks.reshape(batch_size, groups, -1, height, scale, width, scale)
    upsampled = torch.einsum('bgckyx,bgkyixj->bgcyixj', neighborhoods, kernels)
    return upsampled.reshape(batch_size, -1, height * scale, width * scale)


# Each replaces the function of the same name in `mmcv.ops`.
REPLACEMENT_OPS: tuple[Callable[..., Tensor], ...] = (
    deform_conv2d,
    modulated_deform_conv2d,
    masked_conv2d,
    carafe,
)
