"""Write validated annotations in COCO format."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import shapely

from plinspect_mm.annotations.annotated_image import AnnotatedImage, Annotation
from plinspect_mm.annotations.shapes import split_at_holes


def write_coco(path: Path, images: Sequence[AnnotatedImage], classes: Sequence[str]) -> None:
    """Write a COCO file whose image, annotation and category ids count from 1."""
    category_ids = {name: index for index, name in enumerate(classes, start=1)}
    image_entries: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, image in enumerate(images, start=1):
        assert image.size_wh
        width, height = image.size_wh
        image_entries.append(
            {'id': image_id, 'file_name': image.name, 'width': width, 'height': height}
        )
        for label in image.labels:
            ids = {'id': len(annotations) + 1, 'image_id': image_id}
            annotations.append(ids | encode_annotation(label, category_ids[label.name]))
    categories = [{'id': index, 'name': name} for name, index in category_ids.items()]
    coco = {'images': image_entries, 'annotations': annotations, 'categories': categories}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({'info': {}} | coco))


def encode_annotation(label: Annotation, category_id: int) -> dict[str, Any]:
    """Return a COCO annotation, without `id` and `image_id`."""
    left, top, right, bottom = label.shape.bounds
    entry = {
        'category_id': category_id,
        'bbox': [round(value, 2) for value in (left, top, right - left, bottom - top)],
        'area': round(label.shape.area, 2),
        'segmentation': [] if label.kind == 'box' else encode_polygons(label.shape, decimals=2),
        'iscrowd': int(label.crowd),
    }
    # `iscrowd` alone could be read back as a brush mask.
    return entry | {'ignore': 1} if label.crowd else entry


def encode_polygons(shape: shapely.Geometry, decimals: int = 6) -> list[list[float]]:
    """Return `shape` as COCO's flat x, y lists. Those have no holes, so it is split at them."""
    rings = map(shapely.get_coordinates, split_at_holes(shape))
    return [ring[:-1].round(decimals).ravel().tolist() for ring in rings]
