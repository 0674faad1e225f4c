"""timm's Muon optimizer, registered as `TimmMuon`."""

from typing import Any

from mmdet.registry import OPTIMIZERS
from mmengine.device import get_device
from torch.optim import Optimizer

from plinspect_mm.compat.timm_patches import patch_muon_to_float32
from plinspect_mm.engine.hooks.bfloat16_hook import has_bfloat16


@OPTIMIZERS.register_module('TimmMuon')
def build_muon(params: Any, marked_only: bool = False, **kwargs: Any) -> Optimizer:
    """Build timm's Muon. Unlike PyTorch's, it accepts convolutions and uses AdamW for vectors.

    Args:
        marked_only: Also use AdamW for each group that `custom_keys` does not mark `muon=True`.
        kwargs: Arguments of `timm.optim.Muon`.
    """
    from timm.optim import Muon  # slow to import, and only training needs it

    if not has_bfloat16(get_device()):  # emulated bfloat16 is very slow
        patch_muon_to_float32()
    if marked_only:
        params = [group | {'use_fallback': not group.get('muon')} for group in params]
    return Muon(params, **kwargs)
