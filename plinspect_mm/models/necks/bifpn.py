"""The bidirectional feature pyramid network (MGA-DETR paper, section 2.2).

At initialization the coarsest input passes through almost unchanged, so that pretrained layers that
read that level, such as DETR's transformer, still work.
"""

from collections.abc import Sequence

import torch
from mmcv.cnn import build_activation_layer, build_norm_layer
from mmdet.registry import MODELS
from mmdet.utils import OptConfigType
from torch import Tensor, nn
from torch.nn import functional as F

_EPSILON = 1e-4
_SMALL_INITIAL_WEIGHT = 0.03  # at zero, the ReLU on the fusion weights would block the gradient
_DEFAULT_NORM_CFG = {'type': 'BN'}
_DEFAULT_ACT_CFG = {'type': 'SiLU'}


def _downsample(feature: Tensor) -> Tensor:
    # EfficientDet uses max pooling, but a pretrained DETR detects nothing in max-pooled features.
    return F.avg_pool2d(feature, 3, stride=2, padding=1, count_include_pad=False)


def _resize_like(feature: Tensor, target: Tensor) -> Tensor:
    size = target.shape[-2:]
    return feature if feature.shape[-2:] == size else F.interpolate(feature, size)


class FusionNode(nn.Module):
    """A normalized weighted sum of feature maps, then a convolution (eq. 5 to 7).

    Args:
        weights: The initial weight of each input.
    """

    def __init__(
        self, channels: int, weights: Sequence[float], act_cfg: OptConfigType = _DEFAULT_ACT_CFG
    ) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.tensor(weights))
        self.depthwise = nn.Conv2d(channels, channels, 3, padding=1, groups=channels)
        self.activation = build_activation_layer(act_cfg) if act_cfg else nn.Identity()
        self.pointwise = nn.Conv2d(channels, channels, 1, bias=False)
        nn.init.zeros_(self.pointwise.weight)

    def apply_conv(self, fused: Tensor) -> Tensor:
        """Apply the residual separable convolution, which is initially the identity."""
        return fused + self.pointwise(self.activation(self.depthwise(fused)))

    def forward(self, first: Tensor, *others: Tensor) -> Tensor:
        """Fuse (B, C, H_i, W_i) feature maps at the size of `first`."""
        weights = self.weights.relu()
        weights = weights / (weights.sum() + _EPSILON)
        fused = weights[0] * first
        for weight, other in zip(weights[1:], others, strict=True):
            fused = torch.addcmul(fused, weight, _resize_like(other, first))
        return self.apply_conv(fused)


class BiFPNLayer(nn.Module):
    """One top-down and one bottom-up pass over levels ordered from fine to coarse.

    Args:
        identity_level: The level whose nodes initially give its neighbors almost no weight.
    """

    def __init__(
        self,
        channels: int,
        num_levels: int,
        identity_level: int,
        act_cfg: OptConfigType = _DEFAULT_ACT_CFG,
    ) -> None:
        super().__init__()
        top = num_levels - 1
        neighbor_weights = [
            _SMALL_INITIAL_WEIGHT if level == identity_level else 0.5 for level in range(num_levels)
        ]
        # The top level has no top-down node, and the bottom level no bottom-up node.
        self.top_down = nn.ModuleList(
            FusionNode(channels, [1.0, weight], act_cfg) for weight in neighbor_weights[:top]
        )
        self.bottom_up = nn.ModuleList(
            FusionNode(channels, [1.0, weight] if level == top else [1.0, 1.0, weight], act_cfg)
            for level, weight in enumerate(neighbor_weights[1:], start=1)
        )

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        top = len(levels) - 1
        intermediate = list(levels)
        for level in reversed(range(top)):
            intermediate[level] = self.top_down[level](levels[level], intermediate[level + 1])
        outputs = [intermediate[0]]
        for level, node in enumerate(self.bottom_up, start=1):
            lateral = [levels[level]] if level == top else [levels[level], intermediate[level]]
            outputs.append(node(*lateral, _downsample(outputs[-1])))
        return outputs


@MODELS.register_module()
class BiFPN(nn.Module):
    """A neck that fuses feature levels top-down and bottom-up, with learned weights.

    Args:
        in_channels: The channels of each input level, from fine to coarse.
        out_channels: The channels of every output level.
        num_outs: The number of output levels. Missing coarse levels are average-pooled.
        num_repeats: The number of `BiFPNLayer`s.
        start_level: The index of the first input level that is used.
        norm_cfg: The normalization after each lateral convolution but the coarsest, or None.
        act_cfg: The activation in each fusion node's convolution, or None.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        out_channels: int,
        num_outs: int = 5,
        num_repeats: int = 2,
        start_level: int = 0,
        norm_cfg: OptConfigType = _DEFAULT_NORM_CFG,
        act_cfg: OptConfigType = _DEFAULT_ACT_CFG,
    ) -> None:
        super().__init__()
        self.num_ins, self.num_outs, self.start_level = len(in_channels), num_outs, start_level
        used_channels = in_channels[start_level:]
        if not 1 <= len(used_channels) <= num_outs:
            raise ValueError(
                f'in_channels[start_level:] must have 1 to num_outs={num_outs} levels, '
                f'got {len(used_channels)}'
            )
        self.lateral_convs = nn.ModuleList(
            nn.Conv2d(channels, out_channels, 1) for channels in used_channels
        )
        # A backbone's fine levels can have much smaller activations than its coarsest level.
        self.lateral_norms = nn.ModuleList(
            build_norm_layer(norm_cfg, out_channels)[1] for _ in used_channels[:-1] if norm_cfg
        )
        coarsest = len(used_channels) - 1
        self.fusions = nn.Sequential(
            *(BiFPNLayer(out_channels, num_outs, coarsest, act_cfg) for _ in range(num_repeats))
        )

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Map (B, in_channels[i], H_i, W_i) levels to `num_outs` levels of `out_channels`."""
        if len(features) != self.num_ins:
            raise ValueError(
                f'expected {self.num_ins} feature levels, as in in_channels, got {len(features)}'
            )
        # Depthwise convolution and pooling are several times faster in channels-last format.
        levels = [
            conv(feature).contiguous(memory_format=torch.channels_last)
            for conv, feature in zip(self.lateral_convs, features[self.start_level :], strict=True)
        ]
        for index, norm in enumerate(self.lateral_norms):
            levels[index] = norm(levels[index])
        while len(levels) < self.num_outs:
            levels.append(_downsample(levels[-1]))
        # Several of MMDetection's heads call `Tensor.view`, which needs the contiguous format.
        return tuple(level.contiguous() for level in self.fusions(levels))
