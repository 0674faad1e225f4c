"""Read LabelMe files: one JSON file of shapes per image."""

import base64
import io
from collections.abc import Container
from dataclasses import replace
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import shapely
from PIL import Image
from shapely.affinity import translate

from plinspect_mm.annotations import shapes
from plinspect_mm.annotations.annotated_image import AnnotatedImage, Annotation
from plinspect_mm.annotations.diagnostics import AnnotationError, Diagnostics
from plinspect_mm.annotations.index import AnnotationIndex, require_image, resolve_image_path
from plinspect_mm.annotations.parsing import (
    get_field,
    mentions_json_key,
    parse_number,
    parse_size,
    read_json,
)
from plinspect_mm.structures.class_names import normalize_class_name
from plinspect_mm.utils.file_search import find_images
from plinspect_mm.utils.hashing import hash_file, hash_values

_BACKGROUND_CLASS = '_background_'  # erases the polygons that were drawn before it


def find_files(index: AnnotationIndex) -> list[Path]:
    return [path for path in index.select_files('.json') if mentions_json_key(path, 'shapes')]


def read_images(index: AnnotationIndex, diagnostics: Diagnostics) -> list[AnnotatedImage]:
    images: list[AnnotatedImage] = []
    locator = ImageLocator(index, diagnostics)
    labelme_files = set(find_files(index))
    for path in index.select_files('.json'):
        # A file that is named after an image may be truncated before its `shapes` key.
        if path not in labelme_files and not index.has_image(path):
            continue
        with diagnostics.skip_on_error(name := index.get_name(path)):
            document = read_json(path)
            if path not in labelme_files:
                continue
            labels, is_complete = parse_shapes(document, name, diagnostics)
            images.append(locator.create_image(path, document, labels, is_complete))
    return images


def parse_image_size(document: dict[str, Any]) -> tuple[int, int] | None:
    return parse_size(document.get('imageWidth'), document.get('imageHeight'))


def parse_shapes(
    document: Any, file_name: str, diagnostics: Diagnostics, classes: Container[str] | None = None
) -> tuple[list[Annotation], bool]:
    """Parse the shapes of a LabelMe document.

    Args:
        classes: The normalized names of the classes to read. By default, all.

    Returns:
        The valid annotations, and whether there was no invalid one.
    """
    labels: list[Annotation] = []
    previous_failures = diagnostics.failures
    for number, entry in enumerate(get_field(document, 'shapes', list), start=1):
        with diagnostics.skip_on_error(file_name, f'skipped shape {number}'):
            name = str(get_field(entry, 'label', str, int))
            if name == _BACKGROUND_CLASS:
                labels = _erase_region(labels, _parse_shape(entry, name).shape)
                diagnostics.add_notice(file_name, f'erased a {name} shape from earlier polygons')
            elif classes is None or normalize_class_name(name) in classes:
                group_id, description = entry.get('group_id'), str(entry.get('description') or '')
                label = replace(_parse_shape(entry, name), description=description)
                is_grouped = group_id not in (None, '')
                labels.append(replace(label, group_id=str(group_id)) if is_grouped else label)
    return labels, diagnostics.failures == previous_failures


def _parse_shape(entry: dict[str, Any], name: str) -> Annotation:
    points_xy = shapes.parse_points(get_field(entry, 'points', list))
    match entry.get('shape_type') or 'polygon':
        case 'polygon' | 'rotation' | 'oriented_rectangle':
            return Annotation(name, 'polygon', shapes.create_polygon(points_xy))
        case 'rectangle':
            return Annotation(name, 'box', shapes.create_box(points_xy))
        case 'line' | 'linestrip':
            line = shapely.LineString(points_xy if len(points_xy) > 1 else None)
            width = parse_number(entry.get('width') or 0, 'width')
            return Annotation(name, 'line', line, width if width > 0 else None)
        case 'circle' if len(points_xy) == 2:
            center, rim = map(shapely.Point, points_xy)
            return Annotation(name, 'polygon', center.buffer(center.distance(rim)))
        case 'mask' if len(points_xy):
            outline = shapes.trace_mask(_decode_mask(entry))
            return Annotation(name, 'polygon', translate(outline, *points_xy.min(axis=0)))
        case shape_type:
            raise AnnotationError(f'a {shape_type} with {len(points_xy)} point(s) has no area')


def _decode_base64(entry: dict[str, Any], key: str) -> bytes:
    text = get_field(entry, key, str)
    try:
        return base64.b64decode(text)
    except ValueError as error:
        raise AnnotationError(f'{key!r} is not valid Base64: {error}') from error


def _decode_mask(entry: dict[str, Any]) -> np.ndarray:
    content = _decode_base64(entry, 'mask')
    try:
        return np.atleast_3d(np.asarray(Image.open(io.BytesIO(content))))[..., 0] > 0
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise AnnotationError("'mask' is not a valid image") from error


def _erase_region(labels: list[Annotation], region: shapely.Geometry) -> list[Annotation]:
    region = shapes.repair_polygon(region)
    return [
        replace(label, shape=shapes.repair_polygon(label.shape).difference(region))
        if label.kind == 'polygon'
        else label
        for label in labels
    ]


class ImageLocator:
    """Finds the image of a LabelMe file. One that `run` wrote identifies it by `imageHash`."""

    def __init__(self, index: AnnotationIndex, diagnostics: Diagnostics) -> None:
        self._index, self._diagnostics = index, diagnostics
        self._list_images = cache(find_images)

    def create_image(
        self, path: Path, document: dict[str, Any], labels: list[Annotation], is_complete: bool
    ) -> AnnotatedImage:
        """Return the image of `document`, the content of the file `path`, with `labels`."""
        index, size_wh = self._index, parse_image_size(document)
        image_path = self._find_image(path, document)
        if image_path or not document.get('imageData'):
            return index.create_image(require_image(image_path), path, labels, size_wh, is_complete)
        extracted_path = index.scratch_directory / f'embedded-{hash_values(str(path))}'
        extracted_path.write_bytes(_decode_base64(document, 'imageData'))
        self._diagnostics.add_notice(index.get_name(path), 'its image was taken from imageData')
        image = index.create_image(path.with_suffix('.jpg'), path, labels, size_wh, is_complete)
        return replace(image, path=extracted_path)

    def _find_image(self, path: Path, document: dict[str, Any]) -> Path | None:
        declared_path = str(document.get('imagePath') or '')
        if not (expected_hash := document.get('imageHash')):
            return self._index.find_image(path, declared_path)
        direct = resolve_image_path(path.parent, declared_path)
        if direct and hash_file(direct) == expected_hash:
            return direct
        # The images or the output directory were moved, or another memory card is mounted.
        file_name = PureWindowsPath(declared_path).name
        for directory in self._get_search_directories(path):
            for candidate in self._list_images(directory):
                if candidate.name == file_name and hash_file(candidate) == expected_hash:
                    return candidate
        if document.get('imageData'):
            return None
        problem = 'is not the annotated image (imageHash differs)' if direct else 'was not found'
        raise AnnotationError(
            f'{declared_path} {problem}: run `plinspect run` on the original with the same --out '
            'to relink it'
        )

    def _get_search_directories(self, path: Path) -> list[Path]:
        """Return the root, the directory that holds `run`'s output, and the working directory."""
        outputs = (parent for parent in path.parents if (parent / 'results.jsonl').is_file())
        directories = [self._index.root, *(output.parent for output in outputs), Path.cwd()]
        return [directory for directory in directories if directory != directory.parent]
