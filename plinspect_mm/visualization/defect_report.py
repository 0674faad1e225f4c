"""Encode the accepted defects as one printable HTML file, with embedded images and no script."""

import base64
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from typing import Any

import jinja2
import numpy as np

from plinspect_mm.geometry.raster import resize_image, scale_size
from plinspect_mm.structures.findings import Finding, ImageFindings, list_objects
from plinspect_mm.structures.prediction import Record
from plinspect_mm.utils.concurrency import MAX_WORKERS
from plinspect_mm.utils.notices import format_count
from plinspect_mm.visualization.colors import DEFECT_COLOR
from plinspect_mm.visualization.flight_map import project_tracks
from plinspect_mm.visualization.overlay import encode_crop, encode_image
from plinspect_mm.visualization.report import read_page_file, read_styles
from plinspect_mm.visualization.run_description import describe_run

_PREVIEW_SIDE = 480
_MAP_WH = (700, 260)
_MAP_PADDING = 45
_MAX_MAP_SCALE = 2  # pixels per meter
_MARKER_SPACING = 36  # pixels; defects that are nearer than this share a marker


@dataclass(frozen=True)
class _Entry:
    """A defect with its images as data URLs, which are None if its image cannot be read."""

    image: ImageFindings
    finding: Finding
    crop_url: str | None = None
    preview_url: str | None = None


def list_defects(
    images: Sequence[ImageFindings], state: str
) -> list[tuple[ImageFindings, Finding]]:
    """Return one finding for each defect in the review `state`, ordered by position group."""
    pairs = [pair for pair in list_objects(images) if pair[1].is_defect and pair[1].state == state]
    return sorted(pairs, key=lambda pair: pair[0].group or math.inf)


def encode_defect_report(
    images: Sequence[ImageFindings],
    failed_count: int,
    title: str,
    read_pixels: Callable[[Record], np.ndarray | None],
) -> bytes:
    """Return the HTML file.

    Args:
        images: All images of the directory, which the summary counts.
        failed_count: The number of files that could not be inspected.
        read_pixels: Returns the (H, W, 3) BGR image of a record, or None. Threads call it.
    """
    findings_by_image = defaultdict(list)
    for image, finding in list_defects(images, 'accepted'):
        findings_by_image[image.id].append(finding)
    images_by_id = {image.id: image for image in images}

    def build_entries(image_id: str) -> list[_Entry]:
        image = images_by_id[image_id]
        return _build_entries(image, findings_by_image[image_id], read_pixels(image.record))

    with ThreadPoolExecutor(MAX_WORKERS) as pool:
        entries = [entry for batch in pool.map(build_entries, findings_by_image) for entry in batch]

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters['count_of'] = format_count
    page = environment.from_string(read_page_file('defects.html')).render(
        **describe_run(images),
        title=title,
        today=date.today(),
        styles=read_styles(['theme', 'map', 'print']),
        defect_color=DEFECT_COLOR,
        entries=entries,
        class_counts=Counter(entry.finding.label for entry in entries).most_common(),
        unreviewed_count=len(list_defects(images, 'unreviewed')),
        image_count=len(images),
        verified_count=sum(image.is_verified for image in images),
        condition_counts=Counter(image.condition for image in images),
        failed_count=failed_count,
        map=_lay_out_map(images, entries),
    )
    return page.encode(errors='replace')  # a file name need not be valid Unicode


def _build_entries(
    image: ImageFindings, findings: list[Finding], pixels: np.ndarray | None
) -> list[_Entry]:
    if pixels is None:
        return [_Entry(image, finding) for finding in findings]
    size_wh = pixels.shape[1], pixels.shape[0]
    preview = resize_image(pixels, scale_size(size_wh, min(_PREVIEW_SIDE / max(size_wh), 1)))
    preview_url = _encode_data_url(encode_image('.jpg', preview))
    return [
        _Entry(image, finding, _encode_data_url(encode_crop(pixels, finding.box)), preview_url)
        for finding in findings
    ]


def _encode_data_url(jpeg: bytes) -> str:
    return f'data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}'


def _lay_out_map(images: Sequence[ImageFindings], entries: list[_Entry]) -> dict[str, Any] | None:
    """Return the map's tracks, markers and scale bar in pixels, or None if there is no position."""
    if not (tracks := project_tracks(images)):
        return None
    points = np.concatenate(tracks)
    low_xy, high_xy = points[:, 1:].min(0), points[:, 1:].max(0)
    extent_wh = np.maximum(high_xy - low_xy, 1)
    scale = min(*(np.subtract(_MAP_WH, 2 * _MAP_PADDING) / extent_wh), _MAX_MAP_SCALE)
    pixels_xy = (points[:, 1:] - (low_xy + high_xy) / 2) * scale + np.divide(_MAP_WH, 2)
    image_ids = [images[index].id for track in tracks for index, _, _ in track]
    xy_by_image = dict(zip(image_ids, map(tuple, pixels_xy.round(1).tolist()), strict=True))

    markers: dict[tuple[float, ...], list[int]] = defaultdict(list)
    for number, entry in enumerate(entries, 1):
        if xy := xy_by_image.get(entry.image.id):
            nearby = (other for other in markers if math.dist(xy, other) < _MARKER_SPACING)
            markers[next(nearby, xy)].append(number)
    bar_meters = 10 ** math.floor(math.log10(_MAP_WH[0] / 3 / scale))
    return {
        'size_wh': _MAP_WH,
        'tracks': [[xy_by_image[images[index].id] for index, _, _ in track] for track in tracks],
        'markers': [(*xy, _format_numbers(numbers)) for xy, numbers in markers.items()],
        'bar_pixels': round(bar_meters * scale, 1),
        'bar_text': f'{bar_meters // 1000} km' if bar_meters >= 1000 else f'{bar_meters} m',
    }


def _format_numbers(numbers: list[int]) -> str:
    """Return increasing `numbers` as a label such as '4', '4–7' or '4, 9…'."""
    first, last = numbers[0], numbers[-1]
    if last - first + 1 == len(numbers):
        return f'{first}–{last}' if last > first else str(first)
    return f'{first}, {numbers[1]}{"…" if len(numbers) > 2 else ""}'
