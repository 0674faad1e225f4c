"""The top-down decoders of the wire networks."""

from collections.abc import Sequence

from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F


def _build_conv_block(
    in_channels: int, out_channels: int, kernel_size: int, stride: int = 1
) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(
            in_channels, out_channels, kernel_size, stride, (kernel_size - 1) // 2, bias=False
        ),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


def _build_classifier(in_channels: int) -> nn.Conv2d:
    """Return a convolution that predicts the 4x4 pixels of each cell."""
    classifier = nn.Conv2d(in_channels, 4 * 4, 3, padding=1)
    assert classifier.bias is not None
    nn.init.constant_(classifier.bias, -4.0)  # about 2% of pixels are wire
    return classifier


@MODELS.register_module()
class WireDecoder(nn.Module):
    """Decode features at strides 2 to 32 into one logit per pixel.

    No convolution outputs a stride below 4, where it would dominate the cost: a strided
    convolution reduces the stride-2 features, and a pixel shuffle restores the full resolution.

    Args:
        in_channels: Channels of the five inputs, finest first.
        channels: Channels of the decoder at strides 4, 8, 16 and 32.
    """

    def __init__(self, in_channels: Sequence[int], channels: Sequence[int]) -> None:
        super().__init__()
        self.detail = _build_conv_block(in_channels[0], channels[0], 2, stride=2)
        self.laterals = nn.ModuleList(
            _build_conv_block(input_width, width, 1)
            for input_width, width in zip(in_channels[1:], channels, strict=True)
        )
        self.mixers = nn.ModuleList(
            _build_conv_block(width, finer_width, 3)
            for width, finer_width in zip(channels, [channels[0], *channels[:-1]], strict=True)
        )
        self.classifier = _build_classifier(channels[0])

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        """Return (B, 1, H, W) logits. H and W must be multiples of 32."""
        levels = [
            lateral(level) for lateral, level in zip(self.laterals, features[1:], strict=True)
        ]
        levels[0] = levels[0] + self.detail(features[0])
        mixed = self.mixers[-1](levels[-1])
        for index in reversed(range(len(levels) - 1)):
            coarse = F.interpolate(mixed, scale_factor=2, mode='bilinear')
            mixed = self.mixers[index](levels[index] + coarse)
        return F.pixel_shuffle(self.classifier(mixed), 4)


@MODELS.register_module()
class WireContextDecoder(nn.Module):
    """Decode features at strides 4 to 64, from `WireBackbone(downscale=2)`, into pixel logits.

    The backbone is shallow at strides 8 and 16, where a faint wire must be integrated along its
    length, so those levels get a residual convolution of their own.

    Args:
        in_channels: Channels of the five inputs, finest first.
        channels: Channels of the decoder at each of those strides.
    """

    def __init__(self, in_channels: Sequence[int], channels: Sequence[int]) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(
            _build_conv_block(input_width, width, 1)
            for input_width, width in zip(in_channels, channels, strict=True)
        )
        self.mixers = nn.ModuleList(
            _build_conv_block(width, finer_width, 3)
            for width, finer_width in zip(channels, [channels[0], *channels[:-1]], strict=True)
        )
        self.residuals = nn.ModuleDict(
            {str(index): _build_conv_block(channels[index], channels[index], 3) for index in (1, 2)}
        )
        self.classifier = _build_classifier(channels[0])

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        """Return (B, 1, H, W) logits. H and W must be multiples of 32."""
        mixed = self.mixers[-1](self.laterals[-1](features[-1]))
        for index in reversed(range(len(features) - 1)):
            level = self.laterals[index](features[index])
            coarse = F.interpolate(mixed, scale_factor=2, mode='bilinear')
            level = level + coarse[..., : level.shape[2], : level.shape[3]]
            if str(index) in self.residuals:
                level = level + self.residuals[str(index)](level)
            mixed = self.mixers[index](level)
        return F.pixel_shuffle(self.classifier(mixed), 4)
