"""The valid region of a feature map, when a batch pads its images to one size."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from plinspect_mm.compat.batch_padding import current_batch_shapes


@dataclass(frozen=True)
class Padding:
    """The sizes in a batch whose images are padded at the right and bottom.

    Attributes:
        batch_hw: The padded size, in pixels.
        images_hw: The unpadded size of each image. A (B, 2) tensor in an exported graph, where
            the sizes are inputs.
    """

    batch_hw: tuple[int, int]
    images_hw: list[tuple[int, int]] | Tensor

    def get_stride(self, feature: Tensor) -> int:
        """Return the stride, a power of two, of a (..., H, W) feature map of this batch."""
        sizes = list(zip(self.batch_hw, feature.shape[-2:], strict=True))
        stride = 2 ** math.ceil(math.log2(max(pixels / cells for pixels, cells in sizes)))
        # That assumes that downsampling rounds sizes up, as in ResNet. ConvNeXt rounds them down.
        rounds_down = any(cells > math.ceil(pixels / stride) for pixels, cells in sizes)
        return stride // 2 if rounds_down else stride

    def get_valid_hw(self, feature: Tensor) -> Tensor:
        """Return (B, 2): the size that `feature` would have for each image without padding."""
        stride = self.get_stride(feature)
        padded_hw, unpadded_hw = (
            torch.as_tensor(size, device=feature.device).div(stride).ceil().long()
            for size in (self.batch_hw, self.images_hw)
        )
        return (unpadded_hw.new_tensor(feature.shape[-2:]) - (padded_hw - unpadded_hw)).clamp(min=1)


def get_current_padding() -> Padding | None:
    """Return the padding of the batch that the enclosing detector is processing, if any."""
    return Padding(*shapes) if (shapes := current_batch_shapes.get()) else None


def get_cell_centers(feature: Tensor) -> Tensor:
    """Return the (H, W, 2) centers of a (..., H, W) feature map's cells, as (x, y) in cells."""
    rows, columns = (torch.arange(size, device=feature.device) for size in feature.shape[-2:])
    return torch.stack(torch.meshgrid(columns, rows, indexing='xy'), dim=-1) + 0.5
