"""Multi-view geometric transformation (MGA-DETR paper, section 2.1), on feature maps.

The paper concatenates the warped features, which are not spatially aligned. Here each view is
warped, convolved and warped back first. Views have few channels, which keeps the warps cheap.
"""

from collections.abc import Sequence
from typing import Any

from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from plinspect_mm.compat.batch_padding import patch_detector_forward
from plinspect_mm.models.layers.homographies import MAX_VIEWS, Homographies, project_points
from plinspect_mm.models.utils.padding import Padding, get_cell_centers, get_current_padding


class Warper:
    """Warps feature maps of one size into V views and back, ignoring the batch's padding.

    Args:
        feature: A (B, C, H, W) feature map, which sets the size.
        matrices: The (V, 3, 3) image-to-view homographies, and their inverses.
        padding: The batch's padding, or None if every cell is valid.
    """

    def __init__(
        self, feature: Tensor, matrices: tuple[Tensor, Tensor], padding: Padding | None
    ) -> None:
        self.to_view, self.to_image = matrices
        self.map_wh = self.to_view.new_tensor(feature.shape[:-3:-1])
        image_wh = padding.get_valid_hw(feature).flip(1) if padding else self.map_wh
        self.image_wh = image_wh.expand(len(feature), 2)[:, None, None]
        self.points_xy = 2 * get_cell_centers(feature) / self.image_wh - 1
        self.valid_mask = (self.points_xy < 1).all(dim=-1)[:, None, None]

    def warp(self, feature: Tensor) -> Tensor:
        """Warp (B, C, H, W) features into (B, V, C, H, W) views."""
        copies = feature[:, None].expand(-1, len(self.to_view), -1, -1, -1)
        return self._resample(copies, self.to_image)

    def unwarp(self, views: Tensor) -> Tensor:
        """Warp each of the (B, V, C, H, W) views back to image coordinates."""
        return self._resample(views, self.to_view)

    def _resample(self, maps: Tensor, matrices: Tensor) -> Tensor:
        cells_xy = (project_points(matrices, self.points_xy) + 1) * self.image_wh[:, None]
        grid = (cells_xy / self.map_wh - 1).flatten(0, 1)
        sources = (maps * self.valid_mask).flatten(0, 1).float()
        sampled = F.grid_sample(sources, grid, align_corners=False)
        return sampled.view(maps.shape).to(maps.dtype) * self.valid_mask


class ViewMixer(nn.Module):
    """MVGT for one level.

    The residual sum equals a 1×1 convolution over [input, views] that is initially the identity.
    """

    def __init__(self, channels: int, num_views: int, view_channels: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(channels, view_channels, 1)
        self.shared = nn.Conv2d(view_channels, view_channels, 3, padding=1)
        self.fuse = nn.Conv2d(num_views * view_channels, channels, 1, bias=False)
        nn.init.zeros_(self.fuse.weight)

    def forward(self, feature: Tensor, warper: Warper) -> Tensor:
        return self._add_views(feature, warper.warp(self.narrow(feature)), warper)

    def _add_views(self, feature: Tensor, views: Tensor, warper: Warper) -> Tensor:
        convolved = self.shared(views.flatten(0, 1)).relu().unflatten(0, views.shape[:2])
        return feature + self.fuse(warper.unwarp(convolved).flatten(1, 2))


class ImageViewMixer(ViewMixer):
    """MVGT for one level of a `MultiViewBackbone`, whose channels hold the image and its views."""

    def forward(self, feature: Tensor, warper: Warper) -> Tensor:
        channels, num_views = self.narrow.in_channels, len(warper.to_view)
        if feature.shape[1] != (1 + num_views) * channels:
            raise ValueError(
                f'warp_images requires a MultiViewBackbone with num_views={num_views}: expected '
                f'{(1 + num_views) * channels} channels, got {feature.shape[1]}'
            )
        views = self.narrow(feature[:, channels:].reshape(-1, channels, *feature.shape[2:]))
        return self._add_views(feature[:, :channels], views.unflatten(0, (-1, num_views)), warper)


@MODELS.register_module()
class MVGT(nn.Module):
    """A neck that adds features computed in several perspective views to each level.

    Building one wraps `BaseDetector.forward`, through which it receives the batch's padding.

    Args:
        in_channels: The channels of each level.
        num_views: The number of homographies, from 0 to 6. All levels share them.
        view_channels: The channels of each view.
        learnable: Whether the homographies are trained.
        warp_images: Take the views from a `MultiViewBackbone`, which warps the image, instead of
            warping the features.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        num_views: int = 4,
        view_channels: int = 32,
        learnable: bool = False,
        warp_images: bool = False,
    ) -> None:
        super().__init__()
        if not 0 <= num_views <= MAX_VIEWS:
            raise ValueError(f'num_views must be in [0, {MAX_VIEWS}], got {num_views}')
        if learnable and warp_images:
            raise ValueError('warp_images requires learnable=False')
        mixer_class = ImageViewMixer if warp_images else ViewMixer
        self.homographies = Homographies(num_views, learnable) if num_views else None
        self.view_mixers = nn.ModuleList(
            mixer_class(channels, num_views, view_channels) for channels in in_channels if num_views
        )
        patch_detector_forward()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        patch_detector_forward()  # unpickling in another process does not call `__init__`

    def forward(
        self, features: Sequence[Tensor], padding: Padding | None = None
    ) -> tuple[Tensor, ...]:
        """Transform each level.

        Args:
            features: (B, in_channels[i], H_i, W_i) levels.
            padding: By default, that of the batch that the enclosing detector is processing.

        Returns:
            (B, in_channels[i], H_i, W_i) levels.
        """
        if self.homographies is None:
            return tuple(features)
        if len(features) != len(self.view_mixers):
            raise ValueError(
                f'expected {len(self.view_mixers)} feature levels, as in in_channels, '
                f'got {len(features)}'
            )
        matrices, padding = self.homographies(), padding or get_current_padding()
        return tuple(
            mixer(feature, Warper(feature, matrices, padding))
            for mixer, feature in zip(self.view_mixers, features, strict=True)
        )
