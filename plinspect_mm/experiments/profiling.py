"""Measure the inference cost of a config's model. No weights are loaded."""

import statistics
import time
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine import Config, init_default_scope
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.profiler import ProfilerActivity, profile
from torch.utils.flop_counter import FlopCounterMode

from plinspect_mm.engine.config_loading import get_default_scope
from plinspect_mm.models.utils.fusion import get_fused_copy


def build_untrained_model(cfg: Config) -> Any:
    """Build the model with random weights, in evaluation mode on the default device."""
    init_default_scope(get_default_scope(cfg))
    model = revert_sync_batchnorm(MODELS.build(cfg.model))
    for module in model.modules():
        if _loads_pretrained_weights(getattr(module, 'init_cfg', None)):
            module.init_cfg = None
    model.init_weights()  # some parameters are uninitialized until then
    model.to(get_device()).eval()  # the distilled detectors' `eval` returns None
    return model


def _loads_pretrained_weights(init_cfg: Any) -> bool:
    if isinstance(init_cfg, list):
        return any(map(_loads_pretrained_weights, init_cfg))
    return isinstance(init_cfg, dict) and 'checkpoint' in init_cfg


def make_noise_batch(size_wh: tuple[int, int], batch_size: int = 1) -> dict[str, Any]:
    """Return an input for `test_step`, of (3, H, W) uint8 noise images."""
    shape = size_wh[::-1]
    metainfo = {'img_shape': shape, 'ori_shape': shape, 'scale_factor': (1.0, 1.0)}
    images = torch.randint(256, (batch_size, 3, *shape), dtype=torch.uint8)
    samples = [DetDataSample(metainfo=metainfo) for _ in images]
    return {'inputs': list(images), 'data_samples': samples}


def measure_latency(function: Callable[[], object]) -> float:
    """Return the seconds that one call takes, including queued accelerator kernels."""
    start = time.perf_counter()
    function()
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter() - start


def measure_peak_memory(model: torch.nn.Module, function: Callable[[], object]) -> int:
    """Return the bytes of the weights plus the peak allocation on their device in `function`."""
    weights = list(model.state_dict().values())
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        function()
    changes = sorted(
        (event.start_ns(), event.nbytes())
        for event in profiler.profiler.kineto_results.events()
        if event.name() == '[memory]' and event.device_type().name.lower() == weights[0].device.type
    )
    return sum(weight.nbytes for weight in weights) + max(accumulate(size for _, size in changes))


@torch.no_grad()
def measure_costs(cfg: Config, size_wh: tuple[int, int], repeats: int = 3) -> dict[str, float]:
    """Return the cost columns for one image of `size_wh`, with batch norms fused in every model.

    GFLOPs count multiply-adds.
    """
    model, batch = build_untrained_model(cfg), make_noise_batch(size_wh)
    parameter_count = sum(parameter.numel() for parameter in model.parameters())
    model.requires_grad_(False)  # the counter would otherwise hook into autograd
    model = get_fused_copy(model)

    # First, since some detectors allocate fused weights in their first prediction.
    peak_bytes = measure_peak_memory(model, lambda: model.test_step(batch))
    # The counter does not count the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model.test_step(batch)
    latencies = [measure_latency(lambda: model.test_step(batch)) for _ in range(repeats)]
    return {
        'Params (M)': parameter_count / 1e6,
        'GFLOPs': counter.get_total_flops() / 2e9,
        'Images/s': 1 / statistics.median(latencies),
        'Peak MB': peak_bytes / 1e6,
    }
