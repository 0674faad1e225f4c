"""End-to-end latency of the commands against baselines, including start-up, on Linux.

pip install sahi labelme2coco ultralytics
python benchmarks/commands.py DATA/ttpla RELEASE_CHECKOUT [BENCHMARK ...]
"""

import argparse
import json
import os
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import cv2
from distinct_images import write_distinct_copy
from subprocess_calls import make_plinspect_call, make_python_call
from timing import run_benchmark
from video_encoding import write_h264

from plinspect_mm.utils.file_search import find_images
from plinspect_mm.utils.image_header import read_upright_size
from plinspect_mm.utils.image_io import read_image

type Candidates = dict[str, Callable[[], None]]

IMAGE_COUNT, FRAME_COUNT = 24, 600
# Untrained weights take as long as trained ones. One class makes it as cheap as it can be.
ULTRALYTICS_EXPORT = """
from ultralytics import YOLO
model = YOLO('yolo26n-sem.yaml')
network = type(model.model)('yolo26n-sem.yaml', nc=1)
network.args, network.task, model.model = model.model.args, model.task, network
model.export(format='onnx', imgsz=(1088, 1920), simplify=False)
"""
ULTRALYTICS = """
import cv2, os, pathlib
from ultralytics import YOLO
os.mkdir('out')
for result in YOLO('yolo26n-sem.onnx', task='semantic')('images', imgsz=(1088, 1920), stream=True):
    cv2.imwrite(f'out/{pathlib.Path(result.path).stem}.png', result.semantic_mask.data.numpy())
"""
DECODE_VIDEO = """
import cv2
video = cv2.VideoCapture('pan.mp4')
while video.read()[0]:
    pass
"""
LABELME2COCO_THEN_SAHI = """
import labelme2coco
from sahi.slicing import slice_coco
labelme2coco.convert('annotated', 'out')
slice_coco('out/dataset.json', '.', 'tiles', 'out/tiles', slice_height=540, slice_width=960,
           overlap_height_ratio=0, overlap_width_ratio=0, out_ext='.jpg')
"""


def write_images(ttpla: Path, directory: Path) -> None:
    """Write copies of the 4K frames to `images`, and with their LabelMe files to `annotated`."""
    paths = [path for path in find_images(ttpla) if read_upright_size(path) == (3840, 2160)]
    for name in ('images', 'annotated'):
        (directory / name).mkdir()
    for index, path in enumerate(islice(cycle(paths), IMAGE_COUNT)):
        for name in ('images', 'annotated'):
            write_distinct_copy(path.read_bytes(), directory / name / f'{index}.jpg', index)
        annotation = json.loads(path.with_suffix('.json').read_bytes())
        annotation['imagePath'] = f'{index}.jpg'
        (directory / f'annotated/{index}.json').write_text(json.dumps(annotation))


def write_pan(directory: Path, width: int, height: int) -> None:
    """Write `pan.mp4`, an H.264 video that pans by its own width across the first image."""
    image = cv2.resize(read_image(directory / 'images/0.jpg'), (2 * width, 2 * height))
    lefts = (index * width // FRAME_COUNT for index in range(FRAME_COUNT))
    frames = (image[:height, left : left + width] for left in lefts)
    write_h264(directory / 'pan.mp4', (width, height), frames)


def list_candidates(name: str, directory: Path, release: Path) -> Candidates:
    """Prepare the benchmark `name`, and return its commands. The first is the baseline."""
    python = partial(make_python_call, directory)
    plinspect = partial(make_plinspect_call, directory)
    lines = 'run images --only lines'
    match name:
        case 'lines':
            python('-c', ULTRALYTICS_EXPORT)()
            return {
                'the release': plinspect(lines, checkout=release),
                'Ultralytics': python('-c', ULTRALYTICS),
                'run --only lines': plinspect(lines),
            }
        case 'default':
            return {
                'the release': plinspect('run images', checkout=release),
                'run': plinspect('run images'),
            }
        case 'cores':
            return {
                f'cores {cores}': plinspect(lines, launcher=('taskset', '-c', cores))
                for cores in ('0', '0,1')
            }
        case 'cold':
            return {
                'importing torch': python('-c', 'import torch'),
                '--help': python('-m', 'plinspect_mm', 'train', '--help'),
                'run on one image': plinspect('run images/0.jpg'),
            }
        case 'frames-1080' | 'frames-2160':
            height = int(name.removeprefix('frames-'))
            write_pan(directory, height * 16 // 9, height)
            return {'decoding': python('-c', DECODE_VIDEO), 'frames': plinspect('frames pan.mp4')}
        case 'convert':
            return {
                'labelme2coco, then SAHI': python('-c', LABELME2COCO_THEN_SAHI),
                'convert --tile': plinspect('convert annotated --tile 960x540 --empty-tiles 1'),
            }
    raise ValueError(f'Unknown benchmark {name!r}')


def main() -> None:
    names = ['lines', 'default', 'cores', 'cold', 'frames-1080', 'frames-2160', 'convert']
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('ttpla', type=Path)
    parser.add_argument('release', type=Path, help='a checkout of version 0.1.0')
    parser.add_argument('benchmarks', nargs='*', choices=names, default=names)
    parser.add_argument('--rounds', type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        os.environ.update(YOLO_OFFLINE='1', YOLO_AUTOINSTALL='0', YOLO_CONFIG_DIR=directory)
        write_images(args.ttpla, Path(directory))
        for name in args.benchmarks:
            run_benchmark(name, list_candidates(name, Path(directory), args.release), args.rounds)


if __name__ == '__main__':
    main()
