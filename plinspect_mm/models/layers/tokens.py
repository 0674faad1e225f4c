"""A feature pyramid flattened into one token sequence, with each token's coordinates."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from plinspect_mm.models.utils.padding import Padding, get_cell_centers

_MAX_FINE_BOX_SIDE_CELLS = 12


class Tokens(NamedTuple):
    """The N cells of all levels, from the finest level to the coarsest.

    Attributes:
        features: (B, N, C).
        valid: (B, N), false for padding.
        normalized_xy: (B, N, 2) each cell's bottom-right corner over the unpadded size, which is
            the position that DETR encodes.
        centers_xy: (N, 2) in pixels.
        strides: (N,) in pixels.
        num_fine: The number of tokens in the fine levels.
    """

    features: Tensor
    valid: Tensor
    normalized_xy: Tensor
    centers_xy: Tensor
    strides: Tensor
    num_fine: int

    def get_foreground_mask(self, boxes_xyxy: Sequence[Tensor]) -> Tensor:
        """Return a (B, N) mask of the cells that overlap a box. Fine levels ignore large boxes.

        Args:
            boxes_xyxy: The (M, 4) boxes of each image, in pixels.
        """
        radii, centers = self.strides[:, None, None] / 2, self.centers_xy[:, None]
        max_sides = self.strides * _MAX_FINE_BOX_SIDE_CELLS
        max_sides[self.num_fine :] = torch.inf
        masks = []
        for boxes in boxes_xyxy:
            overlaps = ((centers + radii > boxes[:, :2]) & (centers - radii < boxes[:, 2:])).all(-1)
            in_range = (boxes[:, 2:] - boxes[:, :2]).amax(dim=1) <= max_sides[:, None]
            masks.append((overlaps & in_range).any(dim=1))
        return torch.stack(masks)


def flatten_levels(levels: Sequence[Tensor], padding: Padding, num_fine_levels: int) -> Tokens:
    """Flatten (B, C, H_i, W_i) `levels`, of which the first `num_fine_levels` are the fine ones."""
    corners, centers, strides = [], [], []
    for level in levels:
        cells_xy, stride = get_cell_centers(level).flatten(0, 1), padding.get_stride(level)
        corners.append((cells_xy + 0.5) / padding.get_valid_hw(level).flip(1)[:, None])
        centers.append(cells_xy * stride)
        strides.append(torch.full_like(cells_xy[:, 0], stride))
    normalized_xy = torch.cat(corners, dim=1)
    return Tokens(
        features=torch.cat([level.flatten(2).mT for level in levels], dim=1),
        valid=(normalized_xy <= 1).all(dim=-1),
        normalized_xy=normalized_xy,
        centers_xy=torch.cat(centers),
        strides=torch.cat(strides),
        num_fine=sum(len(level_strides) for level_strides in strides[:num_fine_levels]),
    )
