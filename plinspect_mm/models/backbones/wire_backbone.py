"""The backbone of the wire network."""

from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.utils import OptConfigType
from mmengine.model import BaseModule
from torch import Tensor, nn


@MODELS.register_module()
class WireBackbone(BaseModule):
    """MobileNetV4-small without its last stage, under timm's parameter names.

    Args:
        downscale: Multiplies the kernel size and the stride of the first convolution. The network
            then costs about as much as on an image reduced by this factor, and its receptive
            field grows by it, but it still reads every pixel. A pretrained kernel is enlarged.
    """

    def __init__(self, init_cfg: OptConfigType = None, downscale: int = 1) -> None:
        super().__init__(init_cfg)
        import timm  # slow to import, and most other models do not need it

        network: Any = timm.create_model('mobilenetv4_conv_small')
        self.conv_stem, self.bn1, self.blocks = network.conv_stem, network.bn1, network.blocks[:4]
        if downscale > 1:
            self.conv_stem = nn.Conv2d(3, 32, 3 * downscale, 2 * downscale, downscale, bias=False)
            self.conv_stem.register_load_state_dict_pre_hook(_enlarge_kernel)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Extract features from (B, 3, H, W) images.

        Returns:
            Maps at `downscale` times strides 2 to 32, with 32, 32, 64, 96 and 128 channels.
        """
        images = images.contiguous(memory_format=torch.channels_last)
        features = [self.bn1(self.conv_stem(images))]
        for stage in self.blocks:
            features.append(stage(features[-1]))
        return tuple(features)


def _enlarge_kernel(conv: nn.Conv2d, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
    """Convert a 3x3 kernel to the equivalent of average pooling followed by that kernel."""
    kernel = state_dict.get(f'{prefix}weight')
    if kernel is not None and kernel.shape[-1] == 3:
        factor = conv.kernel_size[0] // 3
        enlarged = kernel.repeat_interleave(factor, 2).repeat_interleave(factor, 3)
        state_dict[f'{prefix}weight'] = enlarged / factor**2
