"""A patch that lets MMEngine's launchers run without a GPU."""

from typing import Any

import mmengine.dist
import mmengine.runner.runner
import torch
from mmengine.device import get_device
from mmengine.model import MMDistributedDataParallel


def patch_cpu_launchers() -> None:
    """On a CPU, use gloo, and skip MMEngine's `torch.cuda.set_device` call and `device_ids`."""
    if get_device() != 'cpu':
        return
    upstream_init_dist = mmengine.dist.init_dist
    upstream_init_wrapper = MMDistributedDataParallel.__init__

    def init_dist(launcher: str, backend: str = 'nccl', **kwargs: Any) -> None:
        set_device = torch.cuda.set_device
        torch.cuda.set_device = lambda device: None
        try:
            upstream_init_dist(launcher, 'gloo' if backend == 'nccl' else backend, **kwargs)
        finally:
            torch.cuda.set_device = set_device

    def init_wrapper(self: Any, *args: Any, **kwargs: Any) -> None:
        upstream_init_wrapper(self, *args, **kwargs | {'device_ids': None})

    mmengine.dist.init_dist = mmengine.runner.runner.init_dist = init_dist
    MMDistributedDataParallel.__init__ = init_wrapper
