"""Weight initializers that MMEngine lacks."""

from mmengine.model.weight_init import BaseInit
from mmengine.registry import WEIGHT_INITIALIZERS
from torch import nn


@WEIGHT_INITIALIZERS.register_module('Dirac')
class DiracInit(BaseInit):
    """Initialize convolutions to the identity, which preserves the input of pretrained layers."""

    def __call__(self, module: nn.Module) -> None:
        for layer in module.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.dirac_(layer.weight, layer.groups)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
