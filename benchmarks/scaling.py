"""Time and peak memory of each command at two or more input sizes, on Linux.

python benchmarks/scaling.py [CASE ...]
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np
from distinct_images import write_distinct_copy
from video_encoding import write_h264

from plinspect_mm.synthetic.demo_scene import render_scene

# `getrusage` would count this process's memory too.
MAIN_WITH_PEAK_MEMORY = """
from plinspect_mm.cli import main
assert main() == 0
print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])
"""


@cache
def get_scene() -> np.ndarray:
    return render_scene()[0]


def write_images(directory: Path, count: int) -> str:
    content = cv2.imencode('.jpg', get_scene()[400:520, 700:860])[1].tobytes()
    for index in range(count):
        write_distinct_copy(content, directory / f'{index}.jpg', index)
    return 'run --only lines'


def write_kilopixels(directory: Path, count: int) -> str:
    height = round((count * 750) ** 0.5)
    cv2.imwrite(directory / 'a.jpg', cv2.resize(get_scene(), (height * 4 // 3, height)))
    return 'run'


def write_video_frames(directory: Path, count: int) -> str:
    video = cv2.VideoWriter(directory / 'a.mp4', cv2.VideoWriter.fourcc(*'mp4v'), 30, (640, 360))
    for index in range(count):
        left = abs(8 * index % 2400 - 1200)
        video.write(get_scene()[300:660, left : left + 640].copy())
    video.release()
    return 'frames'


def write_video_minutes(directory: Path, count: int) -> str:
    """Write 4K H.264 at 30 fps, by repeating the packets of a 10-second pan there and back."""
    scene = cv2.resize(get_scene(), (7680, 4320))
    lefts = (12 * abs(index - 150) for index in range(300))
    frames = (scene[1080:3240, left : left + 3840] for left in lefts)
    write_h264(clip_path := directory.parent / 'clip.mp4', (3840, 2160), frames)
    with av.open(str(clip_path)) as source, av.open(str(directory / 'a.mp4'), 'w') as video:
        copy = video.add_stream_from_template(source.streams.video[0])
        for repetition in range(6 * count):
            source.seek(0)
            for packet in source.demux():
                if packet.pts is not None:
                    packet.pts = packet.dts = packet.pts + int(10 * repetition / packet.time_base)
                    packet.stream = copy
                    video.mux(packet)
    return 'frames'


def write_components(directory: Path, count: int) -> str:
    rng, mask = np.random.default_rng(0), np.zeros((2160, 3840), np.uint8)
    for start in rng.integers((3840, 2160), size=(count, 2)):
        cv2.line(mask, start.tolist(), (start + rng.integers(-20, 20, 2)).tolist(), 255, 3)
    cv2.imwrite(directory / 'a.png', mask)
    return 'fit'


def write_boxes(directory: Path, count: int) -> str:
    rng, images = np.random.default_rng(0), []
    for index in range(count // 100):
        cv2.imwrite(directory / f'{index}.jpg', rng.integers(256, size=(64, 64, 3), dtype=np.uint8))
        images.append({'id': index, 'file_name': f'{index}.jpg', 'width': 64, 'height': 64})
    annotations = [
        {'id': index, 'image_id': index // 100, 'category_id': 1, 'bbox': box}
        for index, box in enumerate(rng.integers(1, 30, (count, 4)).tolist())
    ]
    coco = {'images': images, 'annotations': annotations, 'categories': [{'id': 1, 'name': 'bolt'}]}
    (directory / 'annotations.json').write_text(json.dumps(coco))
    return 'convert'


# For each case, a function that writes an input of a given size and returns its command.
CASES: dict[str, tuple[Callable[[Path, int], str], tuple[int, ...]]] = {
    'images': (write_images, (500, 5000)),
    'kilopixels': (write_kilopixels, (190, 4800, 48_000)),
    'video_frames': (write_video_frames, (600, 6000)),
    'video_minutes': (write_video_minutes, (1, 10)),
    'components': (write_components, (1000, 10_000)),
    'boxes': (write_boxes, (5000, 50_000)),
}


def measure_case(case: str, count: int) -> None:
    write_input, _ = CASES[case]
    with tempfile.TemporaryDirectory() as directory:
        (input_directory := Path(directory, 'in')).mkdir()
        name, start = write_input(input_directory, count), time.perf_counter()
        command = [sys.executable, '-c', MAIN_WITH_PEAK_MEMORY, *name.split(), 'in', '--out', 'out']
        kilobytes = int(subprocess.check_output(command, cwd=directory).split()[-1])
        seconds = time.perf_counter() - start
    print(f'{name}, {count} {case}: {seconds:.1f} s, {kilobytes / 1000:.0f} MB', flush=True)


def main() -> None:
    for case in sys.argv[1:] or CASES:
        for count in CASES[case][1]:
            measure_case(case, count)


if __name__ == '__main__':
    main()
