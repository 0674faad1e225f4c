"""Draw the annotations of a few images on one sheet."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import shapely

from plinspect_mm.annotations.annotated_image import AnnotatedImage
from plinspect_mm.utils.concurrency import MAX_WORKERS
from plinspect_mm.utils.image_io import read_image, write_image

_CELL_WH = (640, 400)
_COLUMN_COUNT, _MAX_ROW_COUNT = 3, 4
_COLORS_BGR = [(40, 40, 255), (255, 220, 0), (0, 255, 255), (255, 0, 255), (0, 255, 0)]


def write_sample_sheet(
    path: Path, images: Sequence[AnnotatedImage], classes: Sequence[str]
) -> None:
    """Write a grid of evenly spaced samples from those `images` that have annotations."""
    annotated = [image for image in images if image.labels]
    count = min(len(annotated), _COLUMN_COUNT * _MAX_ROW_COUNT)
    width, height = _CELL_WH
    sheet = np.zeros((-(-count // _COLUMN_COUNT) * height, _COLUMN_COUNT * width, 3), np.uint8)
    samples = [annotated[index * len(annotated) // count] for index in range(count)]
    colors = {name: _COLORS_BGR[index % len(_COLORS_BGR)] for index, name in enumerate(classes)}
    with ThreadPoolExecutor(MAX_WORKERS) as pool:
        cells = pool.map(lambda image: _draw_cell(image, colors), samples)
    for index, cell in enumerate(cells):
        row, column = divmod(index, _COLUMN_COUNT)
        sheet[row * height :, column * width :][: cell.shape[0], : cell.shape[1]] = cell
    write_image(path, sheet)


def _draw_cell(image: AnnotatedImage, colors: dict[str, tuple[int, int, int]]) -> np.ndarray:
    assert image.size_wh
    scale = min(np.divide(_CELL_WH, image.size_wh))
    size_wh = np.maximum(np.multiply(image.size_wh, scale).astype(int), 1).tolist()
    cell = cv2.resize(read_image(image.path, min(size_wh)), size_wh, interpolation=cv2.INTER_AREA)
    for label in image.labels:
        rings = shapely.get_rings(shapely.get_parts(label.shape))
        points = [(shapely.get_coordinates(ring) * scale).astype(np.int32) for ring in rings]
        cv2.polylines(cell, points, True, colors[label.name], 1, cv2.LINE_AA)
    for row, name in enumerate(sorted({label.name for label in image.labels}), start=1):
        cv2.putText(cell, name, (6, 18 * row), cv2.FONT_HERSHEY_SIMPLEX, 0.6, colors[name], 2)
    return cell
