"""Time the overlays of one image, and the review of a directory with 500 and 5,000 images.

python benchmarks/outputs.py OUTPUT_DIRECTORY_OF_A_RUN
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from timing import run_benchmark

from plinspect_mm.inference import FindingsIndex, ResultStore, update_reports
from plinspect_mm.inference.json_lines_log import encode_entry
from plinspect_mm.inference.result_store import STATE_NAME
from plinspect_mm.inference.version_1_outputs import (
    draw_version_1_overlay,
    resize_to_version_1_thumbnail,
)
from plinspect_mm.structures.prediction import Prediction, Record
from plinspect_mm.utils.hashing import hash_values
from plinspect_mm.utils.image_io import read_image
from plinspect_mm.visualization import encode_image, encode_labelme, encode_overlays


def benchmark_overlays(directory: Path, record: Record) -> None:
    image = read_image(directory / record['source'])
    prediction = Prediction.from_record(record, read_image(directory / record['mask'])[..., 0] > 0)

    def encode_version_1_overlays() -> None:
        overlay = draw_version_1_overlay(image, prediction)
        encode_image('.jpg', overlay)
        encode_image('.jpg', resize_to_version_1_thumbnail(overlay))

    candidates = {
        'format version 1': encode_version_1_overlays,
        'current, and a copy': lambda: encode_overlays(image.copy(), prediction, ()),
    }
    run_benchmark(f'Overlay and thumbnail, {record["width"]}×{record["height"]}', candidates, 5)


def benchmark_review(directory: Path, record: Record, image_count: int) -> None:
    """Print the CPU time of each step, in a new directory with copies of `record`."""
    (directory / 'labelme').mkdir()
    content = encode_labelme(record)
    with (directory / 'results.jsonl').open('wb') as file:
        for number in range(image_count):
            position = {'latitude': 48 + number / 10_000, 'longitude': 11}
            copy = record | {'id': hash_values(number), 'labelme': f'labelme/{number}.json'}
            file.write(encode_entry(copy | {'camera_position': position}))
            (directory / copy['labelme']).write_bytes(content)
    (directory / STATE_NAME).write_text(json.dumps({'directory': str(directory.resolve())}))
    print(f'{image_count} images')
    index = measure_cpu_time('load', lambda: FindingsIndex(directory))
    measure_cpu_time('decision', lambda: index.mark_reviewed(hash_values(0)))
    measure_cpu_time('refresh', index.refresh)
    measure_cpu_time('reports', lambda: update_reports(index))


def measure_cpu_time[Result](name: str, function: Callable[[], Result]) -> Result:
    start_time = time.process_time()
    result = function()
    print(f'  {name}: {1000 * (time.process_time() - start_time):.0f} ms')
    return result


def main(directory: Path) -> None:
    record = max(ResultStore(directory).log.records.values(), key=lambda x: len(x.get('lines', ())))
    benchmark_overlays(directory, record)
    for image_count in (500, 5000):
        with tempfile.TemporaryDirectory() as name:
            benchmark_review(Path(name), record, image_count)


if __name__ == '__main__':
    main(Path(sys.argv[1]))
