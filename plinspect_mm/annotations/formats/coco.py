"""Read COCO files: one JSON file of images, categories and annotations per split."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pycocotools import mask as coco_mask

from plinspect_mm.annotations import shapes
from plinspect_mm.annotations.annotated_image import AnnotatedImage, Annotation
from plinspect_mm.annotations.classes import is_line_class
from plinspect_mm.annotations.diagnostics import AnnotationError, Diagnostics
from plinspect_mm.annotations.index import AnnotationIndex, require_image
from plinspect_mm.annotations.parsing import (
    get_field,
    mentions_json_key,
    parse_flag,
    parse_number,
    parse_size,
    read_json,
)
from plinspect_mm.structures.class_names import is_wire_name
from plinspect_mm.utils.image_header import MAX_MEGAPIXELS

type Key = int | str  # an id, normalized so that 7, 7.0 and '7' are equal
type Entry = dict[str, Any]

_CLASS_SAMPLE_SIZE = 20  # annotations that decide whether a class consists of lines


@dataclass(frozen=True)
class CocoCategory:
    source_id: Any  # as written in the file
    name: str


@dataclass
class CocoImage:
    """An image entry.

    Attributes:
        annotations: Each has a `category_id` that is a `Key`, an axis-aligned `bbox`, an `area`,
            `iscrowd` (1 for any ignored region), and a `segmentation` that is empty for a box.
    """

    source_id: Any
    file_name: str
    size_wh: tuple[int, int] | None
    annotations: list[Entry] = field(default_factory=list)
    is_complete: bool = True


@dataclass(frozen=True)
class CocoFile:
    categories: dict[Key, CocoCategory]
    images: dict[Key, CocoImage]


def find_files(index: AnnotationIndex) -> list[Path]:
    return [
        path
        for path in index.select_files('.json')
        if mentions_json_key(path, 'category_id')
        or (mentions_json_key(path, 'images') and mentions_json_key(path, 'file_name'))
    ]


def read_images(index: AnnotationIndex, diagnostics: Diagnostics) -> list[AnnotatedImage]:
    images, paths = [], find_files(index)
    for path in sorted(set(index.select_files('.json')).difference(paths)):
        with diagnostics.skip_on_error(index.get_name(path)):
            read_json(path)  # it may be a COCO file that is truncated before its keys
    for path in paths:
        with diagnostics.skip_on_error(name := index.get_name(path)):
            coco = read_coco_file(path, name, diagnostics)
            for entry in coco.images.values():
                labels = []
                for annotation in entry.annotations:
                    with diagnostics.skip_on_error(name, f'skipped a mask of {entry.file_name}'):
                        class_name = coco.categories[annotation['category_id']].name
                        labels.append(decode_annotation(annotation, class_name))
                is_complete = entry.is_complete and len(labels) == len(entry.annotations)
                with diagnostics.skip_on_error(name, f'skipped {entry.file_name}'):
                    image_path = require_image(index.find_declared_image(path, entry.file_name))
                    image = index.create_image(image_path, path, labels, entry.size_wh, is_complete)
                    images.append(replace(image, split=index.get_file_split(path) or image.split))
    return images


def read_coco_file(path: Path, file_name: str, diagnostics: Diagnostics) -> CocoFile:
    """Parse and normalize a COCO file. Masks stay encoded, and annotation ids are not used.

    Raises:
        AnnotationError: If the file as a whole is invalid. Invalid entries go to `diagnostics`.
    """
    document = read_json(path)
    categories = _parse_categories(get_field(document, 'categories', list), file_name, diagnostics)
    images = _parse_images(get_field(document, 'images', list), file_name, diagnostics)
    crowd_masks = []
    has_orphans = False
    for number, entry in enumerate(get_field(document, 'annotations', list), start=1):
        image = None
        try:
            if (image := _look_up(images, entry, 'image_id')) is None:
                continue  # the image was reported
            _look_up(categories, entry, 'category_id')
            annotation = _parse_annotation(entry, file_name, diagnostics)
            is_crowd_mask = annotation['iscrowd'] and annotation['segmentation']
            if parse_flag(entry.get('ignore'), 'ignore'):
                annotation['iscrowd'] = 1
            elif is_crowd_mask:
                crowd_masks.append((annotation, 'occluded' in _get_attributes(entry)))
            image.annotations.append(annotation)
        except AnnotationError as error:
            diagnostics.add_failure(file_name, f'skipped annotation {number}: {error}')
            if image:
                image.is_complete = False
            has_orphans |= image is None

    coco = CocoFile(categories, _merge_repeated_files(images, file_name, diagnostics))
    for image in coco.images.values():
        if has_orphans and not image.annotations:  # an orphan may belong to this image
            image.is_complete = False
    _restore_brush_masks(coco, crowd_masks, file_name, diagnostics)
    return coco


def decode_annotation(entry: Entry, class_name: str) -> Annotation:
    """Return one of `CocoImage.annotations` as an `Annotation`."""
    is_crowd = bool(entry['iscrowd'])
    if entry['segmentation'] and not (shape := decode_segmentation(entry['segmentation'])).is_empty:
        return Annotation(class_name, 'polygon', shape, crowd=is_crowd)
    left, top, width, height = entry['bbox']
    box = shapely.box(left, top, left + width, top + height)
    return Annotation(class_name, 'box', box, crowd=is_crowd)


def decode_segmentation(segmentation: list[Any] | Entry) -> shapely.Geometry:
    """Return a list of polygons, or a compressed or uncompressed RLE, as a geometry."""
    if isinstance(segmentation, dict):
        return shapes.trace_mask(decode_rle(segmentation))
    parts = [shapes.create_polygon(shapes.parse_points(part)) for part in segmentation]
    return parts[0] if len(parts) == 1 else shapely.multipolygons(parts)


def decode_rle(rle: Entry) -> np.ndarray:
    """Return the (H, W) boolean mask of a compressed or uncompressed RLE."""
    size_hw, counts = get_field(rle, 'size', list), get_field(rle, 'counts', list, str)
    size_wh = parse_size(*size_hw[::-1]) if len(size_hw) == 2 else None
    if not size_wh or math.prod(size_wh) > MAX_MEGAPIXELS * 10**6:
        raise AnnotationError(
            f'the RLE size must be up to {MAX_MEGAPIXELS} megapixels, got {size_hw}'
        )
    rle = {'size': list(size_wh[::-1]), 'counts': counts}
    try:
        if isinstance(counts, list):
            rle = coco_mask.frPyObjects(rle, *size_wh[::-1])
        return coco_mask.decode(rle).view(bool)
    except (TypeError, ValueError, OverflowError) as error:  # from pycocotools
        raise AnnotationError(f'the RLE counts are invalid: {error}') from error


def parse_key(entry: Any, name: str) -> Key:
    """Return the id `entry[name]` as a `Key`."""
    value = get_field(entry, name, int, str, float)
    if isinstance(value, str):
        return int(value) if value.strip().removeprefix('-').isdecimal() else value
    return int(value) if isinstance(value, int) or value.is_integer() else str(value)


def _look_up[T](table: dict[Key, T], entry: Any, name: str) -> T:
    if (key := parse_key(entry, name)) not in table:
        raise AnnotationError(f'{name} {key!r} is not listed exactly once')
    return table[key]


def _parse_categories(
    entries: list[Any], file_name: str, diagnostics: Diagnostics
) -> dict[Key, CocoCategory]:
    categories: dict[Key, CocoCategory] = {}
    ambiguous_keys = set()
    for number, entry in enumerate(entries, start=1):
        with diagnostics.skip_on_error(file_name, f'skipped category {number}'):
            key, name = parse_key(entry, 'id'), str(get_field(entry, 'name', str, int))
            first = categories.setdefault(key, CocoCategory(entry['id'], name))
            if first.name != name:
                ambiguous_keys.add(key)
                raise AnnotationError(f'{first.name!r} and {name!r} share the id {key!r}')
    return {key: category for key, category in categories.items() if key not in ambiguous_keys}


def _parse_images(
    entries: list[Any], file_name: str, diagnostics: Diagnostics
) -> dict[Key, CocoImage | None]:
    """Return the images by id. An id that is invalid or ambiguous maps to None."""
    images: dict[Key, CocoImage | None] = {}
    first_names: dict[Key, str] = {}
    for number, entry in enumerate(entries, start=1):
        with diagnostics.skip_on_error(file_name, f'skipped image {number}'):
            images[key := parse_key(entry, 'id')] = None
            name = get_field(entry, 'file_name', str)
            if first_names.setdefault(key, name) != name:
                first_name, first_names[key] = first_names[key], 'another image'
                raise AnnotationError(
                    f'{first_name} and {name} share the id {key!r}, so neither can be used'
                )
            size_wh = parse_size(entry.get('width'), entry.get('height'))
            images[key] = CocoImage(entry['id'], name, size_wh)
    return images


def _merge_repeated_files(
    images: dict[Key, CocoImage | None], file_name: str, diagnostics: Diagnostics
) -> dict[Key, CocoImage]:
    """Give the first entry of each file name the distinct annotations of all its entries."""
    merged: dict[Key, CocoImage] = {}
    first_entries: dict[tuple[str, tuple[int, int] | None], CocoImage] = {}
    for key, image in images.items():
        if image is None:
            continue
        first = first_entries.setdefault((image.file_name, image.size_wh), image)
        if first is image:
            merged[key] = image
        else:
            first.annotations += [x for x in image.annotations if x not in first.annotations]
            first.is_complete &= image.is_complete
            diagnostics.add_notice(file_name, f'merged a repeated entry of {image.file_name}')
    return merged


def _get_attributes(entry: Entry) -> Entry:
    """Return the attributes that CVAT adds."""
    attributes = entry.get('attributes')
    return attributes if isinstance(attributes, dict) else {}


def _parse_annotation(entry: Entry, file_name: str, diagnostics: Diagnostics) -> Entry:
    segmentation = parse_segmentation(entry, file_name, diagnostics)
    bbox = get_field(entry, 'bbox', list) if entry.get('bbox') or not segmentation else [0] * 4
    if len(bbox) != 4:
        raise AnnotationError(f"'bbox' must be [x, y, width, height], got {bbox}")
    bbox = [parse_number(value, 'a bbox value') for value in bbox]
    rotation = parse_number(_get_attributes(entry).get('rotation') or 0, 'rotation')
    area = parse_number(entry.get('area') or 0, 'area')
    if segmentation and min(bbox[2:]) <= 0 and (shape := decode_segmentation(segmentation)).area:
        bbox = _get_bbox(shape)
    elif rotation % 180 and not segmentation:
        left, top, width, height = bbox
        box = shapely.box(left, top, left + width, top + height)
        bbox = _get_bbox(shapes.rotate_box(box, rotation))
        diagnostics.add_notice(file_name, 'replaced a rotated box with its bounding box')
    if entry.get('keypoints'):
        diagnostics.add_notice(file_name, 'ignored the keypoints of an annotation')
    return {
        'category_id': parse_key(entry, 'category_id'),
        'bbox': bbox,
        'area': area if area > 0 else bbox[2] * bbox[3],  # some exports of boxes leave it at 0
        'segmentation': segmentation,
        'iscrowd': int(parse_flag(entry.get('iscrowd'), 'iscrowd')),
    }


def _get_bbox(shape: shapely.Geometry) -> list[float]:
    left, top, right, bottom = shape.bounds
    return [round(value, 6) for value in (left, top, right - left, bottom - top)]


def parse_segmentation(entry: Entry, file_name: str, diagnostics: Diagnostics) -> list[Any] | Entry:
    """Return an RLE or a list of polygons, which is empty for every spelling of "no mask"."""
    if not entry.get('segmentation'):
        return []
    segmentation = get_field(entry, 'segmentation', list, dict)
    if isinstance(segmentation, dict):
        return segmentation if segmentation.get('counts') else []
    if not all(isinstance(part, list) for part in segmentation):
        segmentation = [segmentation]  # one polygon without its enclosing list
    elif len(segmentation) > 2 and all(len(part) == 2 for part in segmentation):
        segmentation = [segmentation]  # the same, as x, y pairs
    polygons = []
    for part in filter(None, segmentation):
        if isinstance(part[0], list | str):
            part = shapes.parse_points(part).ravel().tolist()
        if len(part) >= 6:
            polygons.append(part)
        else:
            diagnostics.add_notice(file_name, 'ignored a polygon with fewer than 3 points')
    return polygons


def _restore_brush_masks(
    coco: CocoFile, crowd_masks: list[tuple[Entry, bool]], file_name: str, diagnostics: Diagnostics
) -> None:
    """Clear `iscrowd` where it only means "drawn with a brush", as in CVAT's exports.

    That holds for a mask with CVAT's attributes, for a class of wires, and for a class that has
    no other objects.

    Args:
        crowd_masks: The annotations with a mask and `iscrowd`, and whether CVAT wrote each.
    """
    if not crowd_masks:
        return
    objects_by_class = defaultdict(list)
    for image in coco.images.values():
        for entry in image.annotations:
            if not entry['iscrowd']:
                objects_by_class[entry['category_id']].append(entry)

    def has_brush_masks(key: Key) -> bool:
        name, sample = coco.categories[key].name, objects_by_class[key][:_CLASS_SAMPLE_SIZE]
        if is_wire_name(name) or not sample:
            return True
        try:
            return is_line_class([decode_annotation(entry, name) for entry in sample])
        except AnnotationError:  # reported where the mask is used
            return False

    brush_keys = set(filter(has_brush_masks, {entry['category_id'] for entry, _ in crowd_masks}))
    for entry, is_from_cvat in crowd_masks:
        if is_from_cvat or entry['category_id'] in brush_keys:
            entry['iscrowd'] = 0
            name = coco.categories[entry['category_id']].name
            diagnostics.add_notice(file_name, f'a {name!r} mask with iscrowd=1 counts as an object')
