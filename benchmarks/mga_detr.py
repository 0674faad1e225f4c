"""MGA-DETR's latency against DETR's and Deformable DETR's, AMM's speedup, and training memory.

python benchmarks/mga_detr.py [--batch-size N]
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import plinspect_mm.plugin

# isort: split
import numpy as np
import torch
from mmengine import Config, MMLogger
from mmengine.optim import build_optim_wrapper
from mmengine.structures import InstanceData
from timing import run_benchmark

from plinspect_mm.experiments.profiling import (
    build_untrained_model,
    make_noise_batch,
    measure_latency,
    measure_peak_memory,
)
from plinspect_mm.inference.onnx_predictor import OnnxPredictor
from plinspect_mm.models.utils.fusion import get_fused_copy
from plinspect_mm.paths import CONFIG_DIR
from plinspect_mm.utils.concurrency import CPU_COUNT

BASELINES = ['baselines/deformable-detr_r50', 'baselines/detr_r50']
MGA_DETRS = ['mga_detr/mga-detr_r50', 'mga_detr/mga-detr-guided_r50']


def load_config(name: str) -> Config:
    return Config.fromfile(CONFIG_DIR / f'{name}.py')


def make_onnx_call(name: str, model: Any) -> Callable[[], object]:
    with tempfile.TemporaryDirectory() as directory:
        checkpoint, onnx_path = Path(directory, 'weights.pth'), Path(directory, 'model.onnx')
        torch.save(model.state_dict(), checkpoint)
        plinspect_mm.export(CONFIG_DIR / f'{name}.py', checkpoint, onnx_path, size=(1333, 750))
        predictor = OnnxPredictor(onnx_path, None, CPU_COUNT)
    return partial(predictor, np.random.default_rng(0).integers(0, 256, (750, 1333, 3), np.uint8))


def make_encoder_calls(model: Any, batch: dict[str, Any]) -> dict[str, Callable[[], object]]:
    inputs: list[torch.Tensor] = []
    with model.encoder.register_forward_pre_hook(lambda _, args: inputs.extend(args)):
        model.test_step(batch)

    def encode(remove_tokens: bool) -> None:
        model.encoder.remove_tokens = remove_tokens
        model.encoder(*inputs)

    return {
        'masked': partial(measure_latency, partial(encode, False)),
        'removed': partial(measure_latency, partial(encode, True)),
    }


def measure_training_memory(cfg: Config) -> float:
    """Return the peak GB of weights, gradients, optimizer state and activations in two steps."""
    model, batch = build_untrained_model(cfg).train(), make_noise_batch((1333, 800), batch_size=2)
    boxes = torch.tensor([[100.0, 100, 400, 700], [200, 300, 230, 320]])
    for sample in batch['data_samples']:
        sample.gt_instances = InstanceData(bboxes=boxes, labels=torch.tensor([0, 1]))
    optimizer = build_optim_wrapper(model, cfg.optim_wrapper)
    return (
        measure_peak_memory(model, lambda: [model.train_step(batch, optimizer) for _ in range(2)])
        / 1e9
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--batch-size', type=int, default=1)
    parser.add_argument('--rounds', type=int, default=7)
    args = parser.parse_args()
    MMLogger.get_instance('mmengine', log_level='ERROR')

    batch = make_noise_batch((1333, 750), args.batch_size)
    with torch.no_grad():
        models = {name: build_untrained_model(load_config(name)) for name in BASELINES + MGA_DETRS}
        # `measure_latency` synchronizes the GPU.
        calls: dict[str, Callable[[], object]] = {
            name: partial(measure_latency, partial(get_fused_copy(model).test_step, batch))
            for name, model in models.items()
        }
        run_benchmark('Predicting at 1333×750', calls, args.rounds)
        if args.batch_size == 1:
            exports = {
                f'{name}, exported': make_onnx_call(name, models[name]) for name in MGA_DETRS
            }
            candidates = {name: calls[name] for name in (BASELINES[1], *MGA_DETRS)} | exports
            run_benchmark('Against DETR', candidates, args.rounds)
        run_benchmark(
            'The encoder alone', make_encoder_calls(models[MGA_DETRS[0]], batch), 3 * args.rounds
        )
    print('Training at 1333×800, batch 2')
    for name in MGA_DETRS:
        print(f'  {name}: {measure_training_memory(load_config(name)):.1f} GB')


if __name__ == '__main__':
    main()
