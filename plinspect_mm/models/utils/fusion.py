"""Faster CPU inference, by conv-BN fusion and the channels-last memory format.

mmcv's `fuse_conv_bn` cannot be applied to a whole model. It works in place, so the model could no
longer be trained, saved or loaded; it pairs layers by registration order, which need not be their
execution order; and it corrupts a convolution that several norms share, as in RTMDet's head. Here
it is applied to copies of verified pairs, once for each set of weights.
"""

import copy
from itertools import pairwise
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from mmcv.cnn import ConvModule, Swish, fuse_conv_bn
from mmdet.models import backbones, dense_heads, necks
from mmdet.models.backbones.resnet import BasicBlock, Bottleneck
from mmdet.models.layers import ResLayer
from mmdet.models.roi_heads import StandardRoIHead
from torch import Tensor, nn

# Modules whose convolutions and norms run in registration order.
_SEQUENTIAL_TYPES = (nn.Sequential, backbones.ResNet, ResLayer, BasicBlock, Bottleneck)
_CONV_NORM_ACT = ('conv', 'norm', 'act')
# Modules known to accept channels-last inputs. Others may call `Tensor.view`, which can fail.
_CHANNELS_LAST_BACKBONES = (backbones.ResNet, backbones.CSPDarknet, backbones.CSPNeXt)
_CHANNELS_LAST_NECKS_AND_HEADS = (
    necks.FPN,
    necks.PAFPN,
    necks.YOLOXPAFPN,
    necks.CSPNeXtPAFPN,
    dense_heads.RetinaHead,
    dense_heads.RPNHead,
    dense_heads.RTMDetSepBNHead,
    dense_heads.YOLOXHead,
    StandardRoIHead,
)


class _CacheEntry(NamedTuple):
    settings: tuple[Any, ...]
    checksum: Tensor
    parameters: dict[str, Any]


_fused_by_norm: WeakKeyDictionary[nn.Module, _CacheEntry] = WeakKeyDictionary()


class _ChannelsLastBackbone(nn.Module):
    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone
        self.output_format = torch.contiguous_format

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        levels = self.backbone(images.contiguous(memory_format=torch.channels_last))
        return tuple(level.contiguous(memory_format=self.output_format) for level in levels)


@torch.no_grad()
def get_fused_copy(module: Any) -> Any:
    """Return a shallow copy of `module` for inference, with batch norms fused into convolutions.

    `module` is not modified. The fused weights are cached, and recomputed only if the values that
    they came from have changed, so the copy always reflects the current weights and attributes.

    Args:
        module: A detector or a backbone. Layers in training mode are not fused.

    Returns:
        A module with the same outputs, up to rounding, that shares all unfused tensors.
    """
    with torch.autocast('cpu', enabled=False):
        if not _is_channels_last_detector(module):
            return _copy_and_fuse(module, torch.preserve_format)
        detector = _copy_and_fuse(module, torch.channels_last)
    detector.backbone.output_format = torch.channels_last
    return detector


def _is_channels_last_backbone(module: Any) -> bool:
    return type(module) in _CHANNELS_LAST_BACKBONES and not getattr(module, 'plugins', None)


def _is_channels_last_detector(module: nn.Module) -> bool:
    children = dict(module.named_children())
    children.pop('data_preprocessor', None)
    return _is_channels_last_backbone(children.pop('backbone', None)) and all(
        type(child) in _CHANNELS_LAST_NECKS_AND_HEADS for child in children.values()
    )


def _copy_and_fuse(module: Any, memory_format: torch.memory_format) -> Any:
    if isinstance(module, _ChannelsLastBackbone) or not module._modules:
        return module
    is_backbone = _is_channels_last_backbone(module)
    memory_format = torch.channels_last if is_backbone else memory_format
    children: dict[str, Any] = {
        name: child if child is None else _copy_and_fuse(child, memory_format)
        for name, child in module._modules.items()
    }
    is_conv_norm_act = type(module) is ConvModule and module.order == _CONV_NORM_ACT
    if is_conv_norm_act and type(children.get('activate')) is Swish:
        children['activate'] = nn.SiLU(inplace=True)
    if is_conv_norm_act or type(module) in _SEQUENTIAL_TYPES:
        for (conv_name, conv), (norm_name, norm) in pairwise(list(children.items())):
            if _is_fusible(conv, norm):
                children[conv_name] = _get_fused_conv(conv, norm, memory_format)
                children[norm_name] = nn.Identity()
    clone = copy.copy(module)
    clone._modules = children
    return _ChannelsLastBackbone(clone) if is_backbone else clone


def _is_fusible(conv: Any, norm: Any) -> bool:
    if type(conv) is not nn.Conv2d or type(norm) is not nn.BatchNorm2d:
        return False
    return norm.affine and norm.track_running_stats and not (norm.training or conv.training)


def _get_fused_conv(conv: Any, norm: Any, memory_format: torch.memory_format) -> nn.Conv2d:
    fused = copy.copy(conv)
    settings = memory_format, conv.weight.dtype, conv.weight.device, norm.eps
    checksum = _compute_checksum(conv, norm)
    entry = _fused_by_norm.get(norm)
    if entry is None or entry.settings != settings or not entry.checksum.equal(checksum):
        fused._parameters = dict(conv._parameters)  # mmcv assigns new parameters to this dict
        fuse_conv_bn(nn.Sequential(fused, norm))
        fused.requires_grad_(False).to(memory_format=memory_format)
        entry = _fused_by_norm[norm] = _CacheEntry(settings, checksum, fused._parameters)
    fused._parameters = entry.parameters
    return fused


def _compute_checksum(conv: Any, norm: Any) -> Tensor:
    """Return the per-channel parameters, with a position-weighted sum in place of each filter.

    Tensor version counters would miss writes through `.data`, which MMEngine's `EMAHook` uses.
    """
    filters = conv.weight.flatten(1)
    ramp = torch.linspace(1, 2, filters.shape[1], dtype=filters.dtype, device=filters.device)
    vectors = conv.bias, norm.weight, norm.bias, norm.running_mean, norm.running_var
    return torch.cat([filters @ ramp, *(vector for vector in vectors if vector is not None)])
