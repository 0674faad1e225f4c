"""Peak memory and time of stitching 1,600 instance masks at 4K, on Linux.

python benchmarks/tiling_memory.py
"""

import resource
import time

import cv2
import numpy as np

from plinspect_mm.geometry.tiling.stitching import InstanceStitcher
from plinspect_mm.geometry.tiling.tiler import Tiler

INSTANCES_PER_TILE = 100  # MMDetection's usual limit


def get_peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def main() -> None:
    rng = np.random.default_rng(0)
    image, tiler = np.ones((2160, 3840, 3), np.uint8), Tiler()
    masks = np.ones(
        (INSTANCES_PER_TILE, 540, 960), np.uint8
    )  # the model's output, excluded from the peak

    def predict(tiles: np.ndarray) -> list[tuple[np.ndarray, ...]]:
        """Return long diagonal lines: the worst case, since their boxes cover most of a tile."""
        masks[:] = 0
        ends = rng.integers((960, 540), size=(INSTANCES_PER_TILE, 2, 2))
        for mask, (start, end) in zip(masks, ends.tolist(), strict=True):
            cv2.line(mask, start, end, 1, 5)
        boxes = np.hstack([ends.min(1), ends.max(1) + 1])
        return [
            (
                boxes,
                rng.random(INSTANCES_PER_TILE),
                np.zeros(INSTANCES_PER_TILE, int),
                masks.view(bool),
            )
        ]

    before, start = get_peak_megabytes(), time.perf_counter()
    stitcher = InstanceStitcher((3840, 2160))
    for tile, detections in tiler.run(image, predict):
        stitcher.add(tile, *detections)
    stitched = stitcher.finish()
    print(
        f'{16 * INSTANCES_PER_TILE} pieces, {len(stitched.scores)} instances: '
        f'{get_peak_megabytes() - before:.0f} MB peak increase, {time.perf_counter() - start:.1f} s'
    )


if __name__ == '__main__':
    main()
