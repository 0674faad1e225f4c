"""MVGT as its paper describes it: the image is warped, and all views share the backbone."""

from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn

from plinspect_mm.models.layers.homographies import Homographies
from plinspect_mm.models.necks.mvgt import Warper
from plinspect_mm.models.utils.padding import get_current_padding

_CHILD_PREFIX = 'backbone.'


@MODELS.register_module()
class MultiViewBackbone(BaseModule):
    """Runs a backbone on an image and on its views, for an `MVGT` neck with `warp_images=True`.

    The state dict is that of the wrapped backbone, so a detector's checkpoints still load.

    Args:
        backbone_type: The `type` of the wrapped backbone.
        num_views: As in that neck. Each view costs one more pass of the backbone.
        **backbone_args: The arguments of the wrapped backbone.
    """

    def __init__(self, backbone_type: str, num_views: int = 4, **backbone_args: Any) -> None:
        super().__init__()
        self.backbone = MODELS.build(dict(backbone_args, type=backbone_type))
        matrices = torch.stack(Homographies(num_views, learnable=False)())
        self.matrices = nn.Buffer(matrices, persistent=False)
        self.register_state_dict_post_hook(_remove_child_prefix)
        self.register_load_state_dict_pre_hook(_add_child_prefix)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Map (B, 3, H, W) images to (B, (1 + num_views) * C_i, H_i, W_i) levels."""
        to_view, to_image = self.matrices
        views = Warper(images, (to_view, to_image), get_current_padding()).warp(images)
        levels = self.backbone(torch.cat([images[:, None], views], dim=1).flatten(0, 1))
        return tuple(level.unflatten(0, (len(images), -1)).flatten(1, 2) for level in levels)


def _remove_child_prefix(_: nn.Module, state_dict: dict[str, Any], prefix: str, *__: Any) -> None:
    _replace_prefix(state_dict, prefix + _CHILD_PREFIX, prefix)


def _add_child_prefix(_: nn.Module, state_dict: dict[str, Any], prefix: str, *__: Any) -> None:
    _replace_prefix(state_dict, prefix, prefix + _CHILD_PREFIX)


def _replace_prefix(state_dict: dict[str, Any], old: str, new: str) -> None:
    keys = [key for key in state_dict if key.startswith(old)]
    state_dict.update({new + key.removeprefix(old): state_dict.pop(key) for key in keys})
