"""timm's networks as backbones, without the dependency on MMPreTrain that MMDetection needs."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from mmdet.registry import MODELS
from mmdet.utils import OptConfigType
from mmengine.model import BaseModule, initialize
from torch import Tensor, nn

_SWIN_MODULES = ('swin_transformer', 'swin_transformer_v2', 'swin_transformer_v2_cr')


@MODELS.register_module()
class TimmBackbone(BaseModule):
    """A timm feature extractor that takes images of any size and returns (B, C, H, W) levels.

    Args:
        model_name: A name from `timm.list_models()`.
        out_indices: The feature levels to return. By default (2, 3, 4), or the last three if the
            network has fewer than five, as ConvNeXt and Swin do: usually strides 8, 16 and 32.
        init_cfg: Applied to the timm network, so `Pretrained` takes timm's own checkpoints.
        frozen_modules: Names of the network's modules, such as `blocks.0`, whose parameters and
            batch-norm statistics are not trained.
        **options: Passed to `timm.create_model`.
    """

    def __init__(
        self,
        model_name: str,
        out_indices: Sequence[int] | None = None,
        init_cfg: OptConfigType = None,
        frozen_modules: Sequence[str] = (),
        **options: Any,
    ) -> None:
        super().__init__(init_cfg)
        network = _create_network(model_name, out_indices or (-3, -2, -1), options)
        if not out_indices and len(network.feature_info) > 5:
            network = _create_network(model_name, (2, 3, 4), options)
        network.register_load_state_dict_pre_hook(_flatten_stage_keys)
        self.network = network.to(memory_format=torch.channels_last)
        self.frozen_modules = frozen_modules
        for name in frozen_modules:
            self.network.get_submodule(name).requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for name in self.frozen_modules:
            self.network.get_submodule(name).eval()
        return self

    def init_weights(self) -> None:
        if self.init_cfg:
            initialize(self.network, self.init_cfg)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        levels = self.network(images.contiguous(memory_format=torch.channels_last))
        if getattr(self.network, 'output_fmt', None) == 'NHWC':
            return tuple(level.permute(0, 3, 1, 2) for level in levels)
        return tuple(levels)


def _create_network(model_name: str, out_indices: Sequence[int], options: dict[str, Any]) -> Any:
    import timm  # slow to import, and other backbones do not need it

    is_swin = timm.models.is_model_in_modules(model_name, _SWIN_MODULES)
    if is_swin:  # by default Swin accepts only the image size of its pretraining
        options = {'strict_img_size': False} | options
    network: Any = timm.create_model(
        model_name, features_only=True, out_indices=out_indices, **options
    )
    if is_swin:
        network.patch_embed.dynamic_img_pad = True  # Swin's constructor has no argument for it
    return network


def _flatten_stage_keys(
    network: nn.Module, state_dict: dict[str, Any], prefix: str, *_: Any
) -> None:
    """Rename `stages.0.*`, as in timm's checkpoints, to `stages_0.*` where the extractor does."""
    for key in [key for key in state_dict if key.startswith(prefix)]:
        flattened = key.removeprefix(prefix).replace('.', '_', 1)
        if flattened.partition('.')[0] in network._modules:
            state_dict[prefix + flattened] = state_dict.pop(key)
