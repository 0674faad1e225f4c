"""Turn annotations into valid polygons inside the upright image."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from plinspect_mm.annotations.annotated_image import AnnotatedImage, Annotation
from plinspect_mm.annotations.diagnostics import Diagnostics
from plinspect_mm.annotations.shapes import clip_polygon, repair_polygon
from plinspect_mm.structures.class_names import normalize_class_name
from plinspect_mm.utils.image_header import read_orientation, read_upright_size

DEFAULT_LINE_WIDTH = 6.0
_CLIP_NOTICE_MARGIN = 1  # pixels; a smaller overshoot is rounding
# The transform of normalized coordinates for each EXIF orientation that swaps the axes.
_ORIENTATION_TRANSFORMS = {
    5: lambda x, y: (y, x),
    6: lambda x, y: (1 - y, x),
    7: lambda x, y: (1 - y, 1 - x),
    8: lambda x, y: (y, 1 - x),
}


def validate_image(
    image: AnnotatedImage, diagnostics: Diagnostics, line_width: float = DEFAULT_LINE_WIDTH
) -> AnnotatedImage:
    """Return `image` at its actual upright size, with stroked, repaired and clipped annotations.

    Args:
        line_width: The stroke width in pixels of a line that has none.

    Raises:
        BadImageError: If the image header is unreadable.
    """
    image = _align_with_pixels(image, diagnostics)
    results = (_validate_annotation(x, image, diagnostics, line_width) for x in image.labels)
    labels = [label for label in results if label]
    is_complete = image.is_complete and len(labels) == len(image.labels)
    return replace(image, labels=_merge_groups(labels), is_complete=is_complete)


def _align_with_pixels(image: AnnotatedImage, diagnostics: Diagnostics) -> AnnotatedImage:
    """Map coordinates from the declared image size to the actual upright one."""
    size_wh = read_upright_size(image.path)
    declared_wh = image.size_wh or size_wh
    image = replace(image, size_wh=size_wh)
    if declared_wh == size_wh or not image.labels:
        return image
    orient = _ORIENTATION_TRANSFORMS.get(read_orientation(image.path))
    if orient and (declared_wh[0] > declared_wh[1]) != (size_wh[0] > size_wh[1]):
        max_xy = shapely.total_bounds([label.shape for label in image.labels])[2:]
        if (max_xy > np.multiply(declared_wh, 1.05)).any():
            return image  # the coordinates are upright, and only the declared size is not
        message = 'its annotations predate its EXIF orientation: rotated them with the image'
    else:
        orient = None
        message = 'scaled its annotations from {}×{} to {}×{}'.format(*declared_wh, *size_wh)
    diagnostics.add_image_notice(image, message)

    def transform_points(points_xy: np.ndarray) -> np.ndarray:
        normalized_xy = points_xy / declared_wh
        return (np.column_stack(orient(*normalized_xy.T)) if orient else normalized_xy) * size_wh

    labels = (replace(x, shape=shapely.transform(x.shape, transform_points)) for x in image.labels)
    return replace(image, labels=tuple(labels))


def _validate_annotation(
    label: Annotation, image: AnnotatedImage, diagnostics: Diagnostics, line_width: float
) -> Annotation | None:
    assert image.size_wh
    if not label.name.strip():
        diagnostics.add_image_notice(image, f'skipped a {label.kind} without a class name')
        return None
    width, height = image.size_wh
    left, top, right, bottom = label.shape.bounds
    overshoot = max(-left, -top, right - width, bottom - height)
    shape = label.shape
    if label.kind == 'line':
        shape = shape.buffer((label.width or line_width) / 2, 2, cap_style='flat')
    is_valid = shape.is_valid
    if is_valid and overshoot <= 0 and label.kind != 'line':
        return label

    description = f'a {label.name!r} {label.kind}'
    shape = clip_polygon(repair_polygon(shape), shapely.box(0, 0, width, height))
    if not shape.area:
        message = f'skipped {description} that has no area inside the image'
        diagnostics.add_image_notice(image, message)
        return None
    if not is_valid:
        diagnostics.add_image_notice(image, f'repaired {description} that intersects itself')
    if overshoot > _CLIP_NOTICE_MARGIN:
        diagnostics.add_image_notice(image, f'clipped {description} to the image')
    return replace(label, shape=shape)


def _merge_groups(labels: Sequence[Annotation]) -> tuple[Annotation, ...]:
    groups: dict[object, list[Annotation]] = defaultdict(list)
    for index, label in enumerate(labels):
        key = (
            index if label.group_id is None else (normalize_class_name(label.name), label.group_id)
        )
        groups[key].append(label)
    return tuple(parts[0] if len(parts) == 1 else _merge_parts(parts) for parts in groups.values())


def _merge_parts(parts: Sequence[Annotation]) -> Annotation:
    shape = shapely.union_all([part.shape for part in parts])
    if drawn_parts := [part for part in parts if part.kind != 'box']:
        return replace(drawn_parts[0], shape=shape)
    return replace(parts[0], shape=shape.envelope)
