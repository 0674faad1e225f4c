"""The best DSC that Mask R-CNN's design allows on wires, from the ground truth alone.

python benchmarks/mask_rcnn_oracle.py DATA/ttpla/train [--frames 24]

Every ground-truth box is a perfect detection. It then passes NMS, or its mask passes a 28×28 grid.
"""

import argparse
from collections import defaultdict
from typing import Any

import plinspect_mm.plugin  # noqa: F401

# isort: split
import numpy as np
import torch
from mmdet.models.task_modules import AnchorGenerator
from mmdet.structures.mask import PolygonMasks
from torch.nn import functional as F
from torchvision.ops import box_iou, nms

from plinspect_mm.datasets import LabelMePolygonDataset, SplitWiresIntoPieces
from plinspect_mm.geometry.raster import fill_polygons
from plinspect_mm.geometry.tiling import Tiler

TILE_WH = (960, 540)
ANCHORS = torch.cat(
    AnchorGenerator([4, 8, 16, 32, 64], [0.5, 1, 2], [8]).grid_priors(
        [(-(-TILE_WH[1] // stride), TILE_WH[0] // stride) for stride in (4, 8, 16, 32, 64)],
        device='cpu',
    )
)


def draw_instances(
    masks: PolygonMasks, boxes: torch.Tensor, indices: np.ndarray, mask_size: int | None
) -> np.ndarray:
    """Draw the masks at `indices` inside their boxes, through a grid of `mask_size` if given."""
    canvas, corners = np.zeros(TILE_WH[::-1], bool), boxes[indices].round().numpy()
    if mask_size:
        grids = masks.crop_and_resize(corners, (mask_size,) * 2, indices).to_ndarray()
    for rank, (left, top, right, bottom) in enumerate(corners.astype(int)):
        size_hw = int(bottom - top), int(right - left)
        if mask_size:
            grid = torch.from_numpy(grids[rank]).float()[None, None]
            crop = F.interpolate(grid, size_hw, mode='bilinear')[0, 0].numpy() >= 0.5
        else:
            polygons = [xy.reshape(-1, 2) - (left, top) for xy in masks.masks[indices[rank]]]
            crop = fill_polygons(polygons, size_hw[::-1]) > 0
        canvas[top:bottom, left:right] |= crop
    return canvas


def count_frame_pixels(
    frame: dict[str, Any], frame_wh: tuple[int, int], piece_sizes: list[int]
) -> dict[tuple[str, str], np.ndarray]:
    """Return the numerator and the denominator of each score."""
    rng = np.random.default_rng(0)
    counts: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(2))
    polygons = [[np.array(part, float) for part in wire['mask']] for wire in frame['instances']]
    wires = PolygonMasks(polygons, frame['height'], frame['width']).resize(frame_wh[::-1])
    for tile in Tiler(TILE_WH).compute_tiles(frame_wh):
        masks = wires.crop(np.array(tile.box_xyxy))
        boxes = masks.get_bboxes('hbox').tensor
        is_visible = (boxes[:, 2:] - boxes[:, :2] >= 2).all(1)
        if not is_visible.any():
            continue
        masks, boxes = masks[is_visible.numpy()], boxes[is_visible]
        gt_mask = fill_polygons([part for wire in masks.masks for part in wire], TILE_WH) > 0
        targets = {'Whole wires': (masks, boxes)}
        for size in piece_sizes:
            inputs = {'gt_masks': masks, 'gt_bboxes_labels': np.zeros(len(masks), int)}
            pieces = SplitWiresIntoPieces(size)(inputs)
            targets[f'Pieces of {size} px'] = pieces['gt_masks'], pieces['gt_bboxes'].tensor
        for name, (masks, boxes) in targets.items():
            kept = nms(boxes, torch.from_numpy(rng.random(len(boxes), np.float32)), 0.5).numpy()
            stages = {'NMS': (kept, None), '28×28': (np.arange(len(boxes)), 28), 'Both': (kept, 28)}
            for stage, (indices, mask_size) in stages.items():
                drawn = draw_instances(masks, boxes, indices, mask_size)
                counts[name, stage] += 2 * (drawn & gt_mask).sum(), drawn.sum() + gt_mask.sum()
        boxes = targets['Whole wires'][1]
        has_anchor = box_iou(boxes, ANCHORS).amax(1) >= 0.3
        counts['Whole wires', 'Boxes with an anchor'] += int(has_anchor.sum()), len(boxes)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('directory')
    parser.add_argument('--frames', type=int, default=24)
    parser.add_argument('--piece-sizes', type=int, nargs='+', default=[64, 96, 128])
    args = parser.parse_args()
    dataset = LabelMePolygonDataset(
        metainfo={'classes': ('cable',)}, data_prefix={'img': args.directory}
    )
    indices = np.linspace(0, len(dataset) - 1, args.frames).astype(int).tolist()
    frames = [frame for frame in map(dataset.get_data_info, indices) if frame['instances']]
    for frame_wh in ((3840, 2160), (1920, 1080)):
        print(f'{len(frames)} frames at {frame_wh}: mean DSC, or percent of boxes')
        scores = defaultdict(list)
        for frame in frames:
            for key, (part, total) in count_frame_pixels(frame, frame_wh, args.piece_sizes).items():
                scores[key].append(100 * part / total)
        for (name, stage), values in scores.items():
            print(f'  {name}, {stage}: {np.mean(values):.1f}')


if __name__ == '__main__':
    main()
