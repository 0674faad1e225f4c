"""CDGFA on TTPLA's cable polygons rasterized at 4K, intact and damaged, with LSD's latency.

python benchmarks/cdgfa.py DATA/ttpla
"""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from plinspect_mm.geometry.cdgfa import PRESETS, fit_wires
from plinspect_mm.geometry.raster import fill_polygons
from plinspect_mm.structures.power_line import draw_lines
from plinspect_mm.utils.file_search import find_images
from plinspect_mm.utils.image_io import read_image

SIZE_WH = (3840, 2160)


def damage_mask(
    cables: list[np.ndarray], gt_mask: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Erase 25% of `gt_mask` in gaps of 30–150 px, and add the same area in blobs and streaks."""
    area = np.count_nonzero(gt_mask)
    pixels = [np.asarray(cv2.findNonZero(fill_polygons([cable], SIZE_WH))) for cable in cables]
    pixels = [points.reshape(-1, 2) for points in pixels if points.ndim]
    probabilities = np.array([len(points) for points in pixels]) / sum(map(len, pixels))
    damaged = gt_mask.copy()
    while cv2.countNonZero(damaged) > 0.75 * area:
        cable_xy = pixels[rng.choice(len(pixels), p=probabilities)]
        distance = np.linalg.norm(cable_xy - rng.choice(cable_xy), axis=1)
        x, y = cable_xy[distance < rng.uniform(30, 150) / 2].T
        damaged[y, x] = 0
    while cv2.countNonZero(damaged) < area:
        center = rng.integers(SIZE_WH)
        if rng.random() < 0.5:
            axes = rng.integers(4, 30, 2).tolist()
            cv2.ellipse(damaged, center.tolist(), axes, rng.uniform(0, 180), 0, 360, 1, cv2.FILLED)
        else:
            angle = rng.uniform(0, 2 * np.pi)
            end = center + rng.uniform(30, 150) * np.array([np.cos(angle), np.sin(angle)])
            thickness = int(rng.integers(3, 13))
            cv2.line(damaged, center.tolist(), end.astype(int).tolist(), 1, thickness)
    return damaged


def compute_dsc(mask: np.ndarray, gt_mask: np.ndarray) -> float:
    return 200 * np.count_nonzero(mask & gt_mask) / (np.count_nonzero(mask) + gt_mask.sum())


def compute_percent_within_4_px(mask: np.ndarray, other: np.ndarray) -> float:
    kernel = (np.hypot(*np.mgrid[-4:5, -4:5]) <= 4).astype(np.uint8)
    return 100 * np.count_nonzero(mask & cv2.dilate(other, kernel)) / max(cv2.countNonZero(mask), 1)


def call_with_timer[Result](function: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    return function(), 1000 * (time.perf_counter() - start)


def evaluate_frame(frame: dict, preset: str) -> dict[str, float]:
    cables = [np.array(polygon) for polygon in frame['cables']]
    gt_mask = fill_polygons(cables, SIZE_WH)
    damaged = damage_mask(cables, gt_mask, np.random.default_rng(list(frame['frame'].encode())))
    intact, intact_ms = call_with_timer(partial(fit_wires, gt_mask, preset))
    repaired, damaged_ms = call_with_timer(partial(fit_wires, damaged, preset))
    line_mask = draw_lines(intact.lines, SIZE_WH).view(np.uint8)
    return {
        'perfect: DSC': compute_dsc(intact.mask, gt_mask),
        'perfect: % of cable near a line': compute_percent_within_4_px(gt_mask, line_mask),
        'perfect: % of lines near a cable': compute_percent_within_4_px(line_mask, gt_mask),
        'perfect: lines per cable': len(intact.lines) / len(cables),
        'perfect: ms': intact_ms,
        'damaged: DSC before': compute_dsc(damaged, gt_mask),
        'damaged: DSC after': compute_dsc(repaired.mask, gt_mask),
        'damaged: ms': damaged_ms,
    }


def measure_lsd_latencies(directory: Path) -> list[float]:
    images = (read_image(path) for path in find_images(directory))
    gray_images = [
        cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in images if image.shape[1::-1] == SIZE_WH
    ]
    return [
        call_with_timer(partial(cv2.createLineSegmentDetector().detect, gray))[1]
        for gray in gray_images
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('ttpla', type=Path, help='directory with cables.jsonl and 4K images')
    parser.add_argument('--preset', choices=PRESETS, default='default')
    parser.add_argument('--every', type=int, default=1, help='use every n-th frame')
    parser.add_argument('--flights', choices=['even', 'odd'], help='only these flight numbers')
    args = parser.parse_args()

    frames = map(json.loads, (args.ttpla / 'cables.jsonl').read_text().splitlines())
    selected = [
        frame
        for frame in frames
        if frame['cables']
        and args.flights in (None, ('even', 'odd')[int(frame['frame'].split('_')[0]) % 2])
    ][:: args.every]
    table = defaultdict(list)
    for frame in selected:
        for name, value in evaluate_frame(frame, args.preset).items():
            table[name].append(value)
    table['LSD: ms'] = measure_lsd_latencies(args.ttpla)

    print(f'{len(selected)} frames{"mean":>32}{"5%":>9}{"95%":>9}')
    for name, values in table.items():
        low, high = np.percentile(values, [5, 95])
        print(f'{name:34}{np.mean(values):9.2f}{low:9.2f}{high:9.2f}')


if __name__ == '__main__':
    main()
