"""The backbone of YOLACT++ (Bolya et al., 2020)."""

from typing import Any

from mmcv.ops import ModulatedDeformConv2dPack
from mmdet.models.backbones import ResNet
from mmdet.registry import MODELS


@MODELS.register_module()
class DeformableResNet(ResNet):
    """A `ResNet` with modulated deformable convolutions in some blocks of its last three stages.

    `ResNet`'s own `dcn` argument applies to every block of a stage.

    Args:
        interval: Every `interval`-th block of a stage is deformable, starting with the first.
    """

    def __init__(self, *args: Any, interval: int = 3, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for stage_name in self.res_layers[1:]:
            for block in list(getattr(self, stage_name))[::interval]:
                conv = block.conv2
                block.conv2 = ModulatedDeformConv2dPack(
                    conv.in_channels, conv.out_channels, 3, conv.stride, padding=1, bias=False
                )
