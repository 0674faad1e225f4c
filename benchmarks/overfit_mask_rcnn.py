"""Show that the paper's Mask R-CNN learns: overfit four real tiles, and evaluate it on them.

python benchmarks/overfit_mask_rcnn.py DATA/ttpla/train work_dirs/overfit
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import cv2
import shapely

from plinspect_mm.annotations import Diagnostics
from plinspect_mm.annotations.formats.labelme import parse_shapes
from plinspect_mm.annotations.parsing import read_json
from plinspect_mm.geometry.tiling import Tiler
from plinspect_mm.utils.image_io import read_image

TOOLS = Path(__file__).parents[1] / 'tools'
# Half the paper's tile width and height, to train on a CPU.
TILE_WH = (480, 270)
FRAME_NAMES = ['04_2220', '04_585', '1_00217', '4_00067']

CONFIG = """
_base_ = 'plinspect_mm::power_line/mask-rcnn_r50_imagenet.py'

tiles = dict(data_prefix=dict(img={directory!r}))
model = dict(
    tile_size={tile_wh},
    # Parts of wires in tiles are too small for the paper's preset, which works on whole frames.
    post_processor=None,
    backbone=dict(frozen_stages=2),
    train_cfg=dict(rcnn=dict(sampler=dict(num=64))),
)
train_dataloader = dict(
    batch_size=1,
    num_workers=0,
    persistent_workers=False,
    dataset=dict(datasets=[dict(_base_.train_dataloader.dataset.datasets[0], **tiles)]),
)
val_dataloader = test_dataloader = dict(dataset=tiles)
train_cfg = dict(max_iters={steps}, val_interval=100)
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type='AdamW', lr=2e-4), clip_grad=dict(max_norm=10)
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=30),
    dict(type='CosineAnnealingLR', by_epoch=False),
]
default_hooks = dict(checkpoint=dict(interval=100))
randomness = dict(seed=0)
"""


def write_tiles(source_directory: Path, directory: Path) -> None:
    """Save the tile with the largest cable area of each frame, with its annotations."""
    directory.mkdir(parents=True, exist_ok=True)
    for name in FRAME_NAMES:
        image = read_image(source_directory / f'{name}.jpg')
        size_wh = image.shape[1], image.shape[0]
        document = read_json(source_directory / f'{name}.json')
        cables, _ = parse_shapes(document, name, Diagnostics(), {'cable'})
        polygons = [cable.shape.buffer(0) for cable in cables]
        clipped = {
            tile.box_xyxy: shapely.get_parts(shapely.clip_by_rect(polygons, *tile.box_xyxy))
            for tile in Tiler(TILE_WH).compute_tiles(size_wh)
        }
        left, top, right, bottom = box = max(clipped, key=lambda b: shapely.area(clipped[b]).sum())
        cv2.imwrite(directory / f'{name}.png', image[top:bottom, left:right])
        outlines = [shapely.get_coordinates(part.exterior) - (left, top) for part in clipped[box]]
        shapes = [{'label': 'cable', 'points': outline.tolist()} for outline in outlines]
        (directory / f'{name}.json').write_text(json.dumps({'shapes': shapes}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('frames', type=Path, help="TTPLA's frames and LabelMe files")
    parser.add_argument('work_dir', type=Path)
    parser.add_argument('--steps', type=int, default=500)
    args = parser.parse_args()

    directory, config = args.work_dir / 'tiles', args.work_dir / 'child.py'
    write_tiles(args.frames, directory)
    config.write_text(CONFIG.format(directory=str(directory), tile_wh=TILE_WH, steps=args.steps))
    checkpoint = args.work_dir / f'iter_{args.steps}.pth'
    for tool, *options in (
        ['train.py', '--resume'],
        ['test.py', checkpoint, '--show-dir', 'visualizations'],
    ):
        command = [sys.executable, TOOLS / str(tool), config, *options, '--work-dir', args.work_dir]
        subprocess.run(list(map(str, command)), check=True)


if __name__ == '__main__':
    main()
