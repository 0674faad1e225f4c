"""`TiledDetector` against SAHI, with the same weights and grid.

pip install sahi
python benchmarks/tiling_speed.py IMAGE CONFIG CHECKPOINT
"""

import argparse
import logging
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import plinspect_mm.plugin  # noqa: F401

# isort: split
import numpy as np
from mmdet.apis import inference_detector, init_detector
from mmdet.models.detectors import BaseDetector
from mmengine import Config, MMLogger
from sahi.models.mmdet import MmdetDetectionModel
from sahi.predict import get_sliced_prediction
from timing import print_latencies

from plinspect_mm.models.detectors import tiled_detector
from plinspect_mm.utils.image_io import read_image

TILE_WH = (960, 540)
MIN_SCORE = 0.3
TILING_KEYS = ('tile_size', 'overlap', 'post_processor')


def load_untiled_config(path: Path) -> Config:
    """Load a config without tiling, with SAHI's threshold and a pipeline that keeps tile size."""
    cfg = Config.fromfile(path)
    cfg.model.type = cfg.model.pop('detector_type', cfg.model.type)
    for key in TILING_KEYS:
        cfg.model.pop(key, None)
    cfg.model.test_cfg.get('rcnn', cfg.model.test_cfg).update(score_thr=MIN_SCORE)
    steps = [dict(type='LoadImageFromFile'), dict(type='Resize', scale=TILE_WH, keep_ratio=True)]
    cfg.test_dataloader.dataset.pipeline = [*steps, dict(type='PackDetInputs')]
    has_masks = 'mask_head' in str(cfg.model)  # SAHI looks for them here
    cfg.train_dataloader = dict(dataset=dict(type='', pipeline=[dict(with_mask=has_masks)]))
    return cfg


@contextmanager
def record_calls(owner: Any, name: str, durations: list[float]) -> Iterator[None]:
    """Append the seconds of each call of `owner.name` to `durations`, within the context."""
    function = getattr(owner, name)

    def call(*args: Any) -> Any:
        start = time.perf_counter()
        result = function(*args)
        durations.append(time.perf_counter() - start)
        return result

    setattr(owner, name, call)
    try:
        yield
    finally:
        setattr(owner, name, function)


def measure_latencies(function: Callable[[], Any]) -> tuple[float, float]:
    """Return the total seconds, and those outside the network and its batch-norm fusion."""
    network_seconds: list[float] = []
    with (
        record_calls(BaseDetector, 'test_step', network_seconds),
        record_calls(tiled_detector, 'get_fused_copy', network_seconds),
    ):
        start = time.perf_counter()
        function()
        total = time.perf_counter() - start
    return total, total - sum(network_seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('image', type=Path, help='its size must be a multiple of 960×540')
    parser.add_argument('config', type=Path)
    parser.add_argument('checkpoint')
    parser.add_argument('--rounds', type=int, default=3)
    args = parser.parse_args()
    MMLogger.get_instance('mmengine', log_level='ERROR')
    logging.getLogger('sahi').setLevel(logging.ERROR)

    cfg, image = load_untiled_config(args.config), read_image(args.image)
    with tempfile.TemporaryDirectory() as directory:
        cfg.dump(file := f'{directory}/plain.py')
        sahi_model = MmdetDetectionModel(
            args.checkpoint, config_path=file, device='cpu', confidence_threshold=MIN_SCORE
        )
    cfg.model.update(type='TiledDetector', detector_type=cfg.model.type, tile_size=TILE_WH)
    cfg.test_dataloader.dataset.pipeline[1:] = [dict(type='PackFrame')]
    tiled_model = init_detector(cfg, args.checkpoint, device='cpu')
    rgb = np.ascontiguousarray(image[..., ::-1])

    def run_sahi() -> int:
        grid = TILE_WH[1], TILE_WH[0], 0.0, 0.0
        result = get_sliced_prediction(
            rgb, sahi_model, *grid, perform_standard_pred=False, verbose=0
        )
        return len(result.object_prediction_list)

    def run_tiled() -> int:
        return len(inference_detector(tiled_model, image).pred_instances)

    candidates = {'SAHI': run_sahi, 'TiledDetector': run_tiled}
    for name, function in candidates.items():  # this also serves as the warm-up
        tracemalloc.start()
        count = function()
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f'{name}: {count} objects, at most {peak:.1f} MB outside PyTorch')
    rounds = [
        {name: measure_latencies(function) for name, function in candidates.items()}
        for _ in range(args.rounds)
    ]
    for index, title in enumerate(('Total', 'Outside the network')):
        print_latencies(
            title, {name: [latencies[name][index] for latencies in rounds] for name in candidates}
        )


if __name__ == '__main__':
    main()
