"""The wire model at 4K: its latency against Mask R-CNN's and its metric's, and data loading.

python benchmarks/wire_model.py DATA/ttpla/val/FRAME.jpg
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import plinspect_mm.plugin

# isort: split
import numpy as np
import shapely
import torch
from distinct_images import write_distinct_copy
from mmdet.apis import inference_detector, init_detector
from mmdet.structures.mask import PolygonMasks
from mmengine import Config, MMLogger
from mmengine.optim import build_optim_wrapper
from mmengine.runner import Runner
from timing import print_latencies, run_benchmark

from plinspect_mm.annotations import Diagnostics
from plinspect_mm.annotations.formats.labelme import parse_shapes
from plinspect_mm.annotations.parsing import read_json
from plinspect_mm.evaluation import PowerLineMetric
from plinspect_mm.experiments.profiling import (
    build_untrained_model,
    make_noise_batch,
    measure_latency,
)
from plinspect_mm.inference.onnx_predictor import OnnxPredictor
from plinspect_mm.paths import CONFIG_DIR, WIRE_CHECKPOINT, WIRE_CONFIG
from plinspect_mm.utils.image_io import read_image

COPY_COUNT = 12


@torch.no_grad()
def compare_with_mask_rcnn(image_path: Path) -> None:
    """Compare with an untrained Mask R-CNN without detections: a lower bound of its latency."""
    cfg = Config.fromfile(CONFIG_DIR / 'power_line/mask-rcnn_r50.py')
    cfg.model.test_cfg.rcnn.score_thr = 1.0
    mask_rcnn, tile = build_untrained_model(cfg).detector, make_noise_batch((960, 540))
    mask_rcnn.test_step(tile)
    baseline_seconds, run_seconds = [], []
    for _ in range(2):
        baseline_seconds.append(
            sum(measure_latency(lambda: mask_rcnn.test_step(tile)) for _ in range(16))
        )
        with tempfile.TemporaryDirectory() as directory:
            for index in range(COPY_COUNT):
                write_distinct_copy(image_path.read_bytes(), Path(directory, f'{index}.jpg'), index)
            run_seconds.append(
                plinspect_mm.run(directory, f'{directory}/out', only='lines').seconds / COPY_COUNT
            )
    print_latencies(
        'One image', {'Mask R-CNN R50': baseline_seconds, 'run, with all its files': run_seconds}
    )


@torch.no_grad()
def compare_metric_with_network(image_path: Path) -> None:
    model = init_detector(str(WIRE_CONFIG), str(WIRE_CHECKPOINT), device='cpu')
    sample = inference_detector(model, read_image(image_path)).to_dict()
    document = read_json(image_path.with_suffix('.json'))
    cables, _ = parse_shapes(document, image_path.name, Diagnostics(), {'cable'})
    polygons = [
        [np.ravel(part.exterior.coords) for part in shapely.get_parts(cable.shape)]
        for cable in cables
    ]
    masks = PolygonMasks(polygons, 2160, 3840)
    sample['gt_instances'] = {'masks': masks, 'labels': torch.zeros(len(masks))}
    tiles = [make_noise_batch(tile.size_wh) for tile in model.tiler.compute_tiles((1920, 1080))]
    candidates = {
        'the network, on PyTorch': lambda: [model.detector.test_step(tile) for tile in tiles],
        'the metric': lambda: PowerLineMetric().process(None, [sample]),
    }
    run_benchmark('Scoring', candidates, rounds=9)


def measure_data_loading() -> None:
    cfg = Config.fromfile(WIRE_CONFIG)
    model, loader = (
        build_untrained_model(cfg).train(),
        Runner.build_dataloader(cfg.train_dataloader),
    )
    shipped = OnnxPredictor(WIRE_CHECKPOINT.with_suffix('.onnx'), None, 1)
    for index in range(5):  # without mined lines, no strip is extracted
        loader.dataset.mine_image(index, lambda image: shipped.predict(image).wire_scores)
    batches = iter(loader)
    next(batches)  # starts the workers
    optimizer, percentages = build_optim_wrapper(model, cfg.optim_wrapper), []
    for _ in range(30):
        start = time.perf_counter()
        batch = next(batches)
        loaded = time.perf_counter()
        model.train_step(batch, optimizer)
        percentages.append(100 * (loaded - start) / (time.perf_counter() - start))
    low, high = np.percentile(percentages, [5, 95])
    print(f'Training waits for data: {statistics.mean(percentages):.1f}% ({low:.1f}–{high:.1f})')


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        'image_path', type=Path, help='a 4K image, with its LabelMe file next to it'
    )
    path = parser.parse_args().image_path
    MMLogger.get_instance('mmengine', log_level='ERROR')
    compare_metric_with_network(path)
    measure_data_loading()
    compare_with_mask_rcnn(path)
