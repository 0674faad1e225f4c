"""A patch to timm, applied only when a Muon optimizer is built."""

import functools

import torch


@functools.cache
def patch_muon_to_float32() -> None:
    """Run Muon's Newton-Schulz iteration in float32. timm has no argument for its dtype."""
    from timm.optim import muon

    muon.zeropower_via_newtonschulz = functools.partial(
        muon.zeropower_via_newtonschulz, dtype=torch.float32
    )
