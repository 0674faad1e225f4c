"""Time the review server and its page on a large flight. It needs `chromium` on PATH.

The flight repeats the records of an output directory, with ten images at each position:

    python benchmarks/review_page.py out --images 5000
"""

import argparse
import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import CDPSession, Page, sync_playwright

from plinspect_mm.inference import FindingsIndex
from plinspect_mm.inference.locations import resolve_source
from plinspect_mm.server import ReviewServer

_TIMEOUT_MS = 300_000


def write_flight(template_directory: Path, directory: Path, image_count: int) -> None:
    index = FindingsIndex(template_directory)
    templates = [image.record for image in index.images.values()]
    for name in ('overlays', 'thumbnails', 'crops', 'labelme'):
        if (index.path / name).is_dir():
            shutil.copytree(index.path / name, directory / name)
    with (directory / 'results.jsonl').open('w') as file:
        for number in range(image_count):
            template, tower = templates[number % len(templates)], number // 10
            record = template | {
                'id': f'{number:010x}'.ljust(32, '0'),
                'image': f'DJI_{number:05}.JPG',
                'source': str(resolve_source(index.path, template['source'])),
                'capture_time': '2026-01-01T12:00:00',
                'camera_position': {
                    'latitude': 47 + abs(tower % 200 - 100) * 0.002,
                    'longitude': 8 + tower * 0.003 + number % 10 * 0.00003,
                },
            }
            print(json.dumps(record), file=file)


def read_page_seconds(session: CDPSession | None) -> float:
    """Return the CPU time of the page's main thread so far."""
    metrics = session.send('Performance.getMetrics')['metrics'] if session else []
    return sum(metric['value'] for metric in metrics if metric['name'] == 'TaskDuration')


@contextmanager
def print_times(name: str, session: CDPSession | None = None) -> Iterator[None]:
    start_times = time.perf_counter(), time.process_time(), read_page_seconds(session)
    yield
    end_times = time.perf_counter(), time.process_time(), read_page_seconds(session)
    cells = (f'{end - start:.2f}' for start, end in zip(start_times, end_times, strict=True))
    print(f'| {name} | {" | ".join(cells)} |', flush=True)


def time_page(page: Page, url: str) -> None:
    session = page.context.new_cdp_session(page)
    session.send('Performance.enable', {'timeDomain': 'threadTicks'})
    with print_times('Load the page', session):
        page.goto(url)
    with print_times('Filter by score', session):
        page.fill('[name=score]', '0.5')
    with print_times('Show the next 60 images', session):
        page.click('#images [data-step="1"]')
    with print_times('Open an image', session):
        page.click('#image-groups a')
        page.wait_for_selector('#stage-notice:empty', state='attached')
    with print_times('Store a decision', session):
        page.keyboard.press('r')
        page.wait_for_selector('#finding-list .rejected')
    with print_times('Close the viewer and update the page', session):
        card = page.query_selector('#image-groups a')
        page.keyboard.press('Escape')
        page.wait_for_function('card => !card.isConnected', arg=card)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('directory', type=Path)
    parser.add_argument('--images', type=int, default=5000)
    arguments = parser.parse_args()
    print('| Step | Seconds | Server CPU | Page CPU |\n|---|---|---|---|')
    with TemporaryDirectory() as directory, sync_playwright() as playwright:
        write_flight(arguments.directory, Path(directory), arguments.images)
        page = playwright.chromium.launch(executable_path=shutil.which('chromium')).new_page()
        page.set_default_timeout(_TIMEOUT_MS)
        with print_times('Start the server'):
            server = ReviewServer(directory)
        with server:
            time_page(page, server.url)
            page.close()


if __name__ == '__main__':
    main()
