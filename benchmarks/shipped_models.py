"""Score the shipped models, as `plinspect run` runs them, on sources that they were not trained on.

python benchmarks/shipped_models.py DATA [lines] [fittings] [insulators] [speed]
"""

import argparse
import csv
import json
import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.ndimage import binary_erosion, distance_transform_edt
from timing import run_benchmark

import plinspect_mm
from plinspect_mm.inference.predictor_selection import load_predictors
from plinspect_mm.paths import INSULATOR_CHECKPOINT
from plinspect_mm.utils.concurrency import CPU_COUNT
from plinspect_mm.utils.image_io import read_image

TOLERANCE = 5  # pixels


def compute_outline_f(mask: np.ndarray, gt_outline: np.ndarray) -> float:
    """Return the F score of the outline of `mask`. PLD-UAV annotates the two edges of a wire."""
    outline = mask & ~binary_erosion(mask, border_value=1)
    if not outline.any():
        return 0.0
    precision = (distance_transform_edt(~gt_outline)[outline] <= TOLERANCE).mean()
    recall = (distance_transform_edt(~outline)[gt_outline] <= TOLERANCE).mean()
    return 200 * precision * recall / max(precision + recall, 1e-9)


def read_binary_mask(path: Path) -> np.ndarray:
    return np.asarray(cv2.imread(path, cv2.IMREAD_GRAYSCALE)) > 0


def score_pld_uav(directory: Path, output_directory: Path) -> None:
    scores = [
        compute_outline_f(
            read_binary_mask(output_directory / record['mask']),
            read_binary_mask((directory / 'outlines' / record['image']).with_suffix('.png')),
        )
        for record in plinspect_mm.run(directory / 'images', output_directory, only='lines').records
    ]
    print(f'PLD-UAV: F {statistics.mean(scores):.1f}, the mean of {len(scores)} images')


def count_false_images(data: Path, output_directory: Path, **options: Any) -> None:
    records = plinspect_mm.run(data / 'no-wires/caliterra', output_directory, **options).records
    count = sum(bool(record[options['only']]) for record in records)
    print(f'caliterra: {count} of {len(records)} images get {options["only"]}')


def score_boxes(labels: Path, output_directory: Path, **options: Any) -> None:
    """Print the AP50 of each class on the images of the COCO file `labels`."""
    document = json.loads(labels.read_bytes())
    paths = [labels.parent / 'images' / image['file_name'] for image in document['images']]
    plinspect_mm.run(paths, output_directory / 'run', only='fittings', min_score=0, **options)
    print(labels.parent.name)
    print(
        plinspect_mm.evaluate(
            output_directory / 'run', labels=labels, out=output_directory / 'scores'
        )
    )
    with (output_directory / 'scores/classes.csv').open(encoding='utf-8-sig') as file:
        print({row['class']: row['AP50'] for row in csv.DictReader(file)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data', type=Path, help='contains the datasets that the model cards name')
    parser.add_argument('parts', nargs='*', default=['lines', 'fittings', 'insulators', 'speed'])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if 'lines' in args.parts:
            score_pld_uav(args.data / 'pld-uav', Path(scratch, 'pld-uav'))
            count_false_images(args.data, Path(scratch, 'lines'), only='lines')
        if 'fittings' in args.parts:
            for name in ('cplid/fittings.json', 'fittings/val.json', 'insulators/val.json'):
                score_boxes(args.data / name, Path(scratch, name).parent)
            count_false_images(args.data, Path(scratch, 'boxes'), only='fittings')
        if 'insulators' in args.parts:
            checkpoint = INSULATOR_CHECKPOINT.with_suffix('.onnx')
            score_boxes(
                args.data / 'cplid/fittings.json', Path(scratch, 'alone'), checkpoint=checkpoint
            )
            count_false_images(
                args.data, Path(scratch, 'site'), only='fittings', checkpoint=checkpoint
            )
    if 'speed' in args.parts:
        image = read_image(args.data / 'ttpla/val/53_00231.jpg')
        predictors = load_predictors(device='cpu', thread_count=CPU_COUNT)
        candidates = {kind: partial(predictor, image) for kind, predictor in predictors.items()}
        run_benchmark('A 4K image', candidates, 9)


if __name__ == '__main__':
    main()
