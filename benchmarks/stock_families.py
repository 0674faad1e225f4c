"""Which of MMDetection's model families train and predict with the replacement ops.

python benchmarks/stock_families.py [FAMILY ...]
"""

import contextlib
import io
import os
import re
import sys
import warnings
from pathlib import Path
from typing import Any

import plinspect_mm.plugin  # noqa: F401

# isort: split
import mmdet
import numpy as np
import torch
from mmdet.structures.mask import BitmapMasks
from mmengine import Config, MessageHub, MMLogger
from mmengine.structures import InstanceData, PixelData

from plinspect_mm.experiments.profiling import build_untrained_model, make_noise_batch

UPSTREAM_CONFIG_DIR = Path(mmdet.__file__).parent / '.mim' / 'configs'
IMAGE_SIZE = 320
MAX_CONFIGS_PER_FAMILY = 2
LIMITS = {'num': 16, 'max_per_img': 100, 'num_queries': 100}  # for a small image and a CPU


def rank_config(path: Path) -> tuple[bool, int, str]:
    """Return a sort key that puts small backbones and short names first."""
    is_small = any(mark in path.stem for mark in ('r50', 'r18', 'tiny', '_s_', '-t', 'w18'))
    return not is_small, len(path.stem), path.stem


def shrink_config(cfg: Any) -> None:
    if isinstance(cfg, dict):
        for key, value in cfg.items():
            if key in LIMITS and isinstance(value, int):
                cfg[key] = min(value, LIMITS[key])
            elif key in ('pretrained', 'teacher_ckpt') or (
                key == 'init_cfg' and 'checkpoint' in str(value)
            ):
                cfg[key] = None
            shrink_config(cfg[key])
    elif isinstance(cfg, list):
        for value in cfg:
            shrink_config(value)


def make_annotated_batch(batch_size: int, cfg: Config) -> dict[str, Any]:
    batch = make_noise_batch((IMAGE_SIZE, IMAGE_SIZE), batch_size)
    masks = np.zeros((2, IMAGE_SIZE, IMAGE_SIZE), np.uint8)
    masks[0, 20:200, 30:150] = masks[1, 100:140, 160:220] = 1
    for sample in batch['data_samples']:
        sample.set_metainfo({'border': np.array([0, IMAGE_SIZE, 0, IMAGE_SIZE], np.float32)})
        sample.gt_instances = InstanceData(
            bboxes=torch.tensor([[30.0, 20, 150, 200], [160, 100, 220, 140]]),
            labels=torch.tensor([0, 0]),
        )
        sample.ignored_instances = sample.gt_instances[:0]
        if cfg.model.type == 'FastRCNN':
            sample.proposals = InstanceData(bboxes=sample.gt_instances.bboxes + 3)
        if re.search(r"'with_mask': True|Panoptic", str(cfg.train_dataloader)):
            sample.gt_instances.masks = BitmapMasks(masks, IMAGE_SIZE, IMAGE_SIZE)
        sample.gt_sem_seg = PixelData(sem_seg=torch.from_numpy(masks[:1]).long())
    return batch


def train_and_predict(path: Path) -> None:
    cfg = Config.fromfile(path)
    shrink_config(cfg.model)
    MessageHub.get_current_instance().update_info_dict({'iter': 0, 'epoch': 0})
    model = build_untrained_model(cfg)
    model.train()
    losses = model(**model.data_preprocessor(make_annotated_batch(2, cfg), True), mode='loss')
    model.parse_losses(losses)[0].backward()
    with torch.no_grad():
        model.eval()
        model.test_step(make_annotated_batch(1, cfg))


def get_status(path: Path) -> str:
    try:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action='ignore'):
            train_and_predict(path)
    except Exception as error:  # every failure is reported, not raised
        return f'{type(error).__name__}: {" ".join(str(error).split())[:120]}'
    return 'works'


def main() -> None:
    MMLogger.get_instance('mmengine', log_level='ERROR')
    os.chdir(
        UPSTREAM_CONFIG_DIR.parent
    )  # a distilled model names its teacher's config relative to it
    for family in sys.argv[1:] or sorted(path.name for path in UPSTREAM_CONFIG_DIR.glob('[a-z]*/')):
        for path in sorted(UPSTREAM_CONFIG_DIR.glob(f'{family}/*.py'), key=rank_config)[
            :MAX_CONFIGS_PER_FAMILY
        ]:
            print(f'{family}/{path.name}: {(result := get_status(path))}', flush=True)
            if result == 'works':
                break


if __name__ == '__main__':
    main()
