"""The time of `plinspect evaluate`, including start-up, against `run` and against pycocotools.

python benchmarks/evaluation_speed.py DATA/ttpla [masks] [boxes]

The masks are the shipped model's, for copies of TTPLA's 4K frames. The boxes are random.
"""

import argparse
import json
import tempfile
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from distinct_images import write_distinct_copy
from subprocess_calls import make_plinspect_call, make_python_call
from timing import run_benchmark

from plinspect_mm.utils.file_search import find_images
from plinspect_mm.utils.image_header import read_upright_size

PYCOCOTOOLS = """
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
labels = COCO('labels.json')
evaluator = COCOeval(labels, labels.loadRes('results.json'), 'bbox')
evaluator.evaluate(), evaluator.accumulate(), evaluator.summarize()
"""


def write_frames(ttpla: Path, directory: Path, count: int) -> None:
    """Write `count` 4K images with their LabelMe files."""
    paths = [path for path in find_images(ttpla) if read_upright_size(path) == (3840, 2160)]
    directory.mkdir()
    for index, path in enumerate(islice(cycle(paths), count)):
        write_distinct_copy(path.read_bytes(), directory / f'{index}.jpg', index)
        shapes = json.loads(path.with_suffix('.json').read_bytes())['shapes']
        (directory / f'{index}.json').write_text(json.dumps({'shapes': shapes}))


def write_boxes(directory: Path, count: int) -> None:
    """Write `count` detections, 20 per image, near 8 objects per image of 8 classes."""
    rng, image_count = np.random.default_rng(0), count // 20
    boxes = rng.uniform((0, 0, 10, 10), (900, 900, 150, 150), (8 * image_count, 4)).round(1)
    objects = [
        dict(id=index + 1, image_id=index // 8, category_id=label, bbox=box, iscrowd=0)
        | {'area': box[2] * box[3]}
        for index, (box, label) in enumerate(
            zip(boxes.tolist(), rng.integers(8, size=len(boxes)).tolist(), strict=True)
        )
    ]
    labels = {
        'info': {},
        'images': [
            dict(id=index, file_name=f'{index}.jpg', width=1080, height=1080)
            for index in range(image_count)
        ],
        'categories': [dict(id=label, name=f'class {label}') for label in range(8)],
        'annotations': objects,
    }
    results = [
        {key: objects[index][key] for key in ('image_id', 'category_id')}
        | {'bbox': (boxes[index] + rng.uniform(0, 15, 4)).tolist(), 'score': rng.random()}
        for index in np.sort(rng.integers(len(boxes), size=count))
    ]
    (directory / 'labels.json').write_text(json.dumps(labels))
    (directory / 'results.json').write_text(json.dumps(results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('ttpla', type=Path)
    parser.add_argument('benchmarks', nargs='*', default=['masks', 'boxes'])
    parser.add_argument('--mask-count', type=int, default=1000)
    parser.add_argument('--box-count', type=int, default=50_000)
    parser.add_argument('--rounds', type=int, default=1)
    args = parser.parse_args()

    if 'masks' in args.benchmarks:
        with tempfile.TemporaryDirectory() as name:
            write_frames(args.ttpla, Path(name, 'frames'), args.mask_count)
            candidates = {
                'run --only lines': make_plinspect_call(
                    Path(name), 'run frames --only lines', 'run'
                )
            }
            for title, arguments in {
                'masks against polygons': 'run/masks --labels frames',
                'masks against masks': 'run/masks --labels run/masks',
                'masks and lines against polygons': 'run --labels frames',
            }.items():
                candidates[title] = make_plinspect_call(Path(name), f'evaluate {arguments}')
            run_benchmark(f'{args.mask_count} 4K images', candidates, args.rounds)
    if 'boxes' in args.benchmarks:
        with tempfile.TemporaryDirectory() as name:
            write_boxes(Path(name), args.box_count)
            command = 'evaluate results.json --labels labels.json'
            candidates = {
                'pycocotools': make_python_call(Path(name), '-c', PYCOCOTOOLS),
                'evaluate': make_plinspect_call(Path(name), command),
            }
            run_benchmark(f'{args.box_count} boxes', candidates, args.rounds)


if __name__ == '__main__':
    main()
