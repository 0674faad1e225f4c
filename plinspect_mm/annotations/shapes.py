"""Build Shapely geometries from coordinates and masks."""

import reprlib
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import shapely
from shapely.affinity import rotate

from plinspect_mm.annotations.diagnostics import AnnotationError

MAX_POINTS = 100_000
# The limit on an outline's length, divided by the width plus the height of its bounding box.
_MAX_RELATIVE_LENGTH = 200
_MAX_COORDINATE = 1e9


def parse_points(coordinates: Any) -> np.ndarray:
    """Return flat or paired x, y values as an (N, 2) array."""
    try:
        values = np.array(coordinates, float)
        points_xy = values.reshape(len(values) if values.ndim > 1 else -1, 2)
    except (TypeError, ValueError, OverflowError) as error:
        raise AnnotationError(
            f'expected x, y coordinate pairs, got {reprlib.repr(coordinates)}'
        ) from error
    if len(points_xy) > MAX_POINTS:
        raise AnnotationError(f'{len(points_xy):,} points are over the limit of {MAX_POINTS:,}')
    if not (np.abs(points_xy) < _MAX_COORDINATE).all():
        raise AnnotationError('a coordinate is not a number, or is out of range')
    # Repairing self-intersections takes time and memory quadratic in the outline's length.
    if len(points_xy) > _MAX_RELATIVE_LENGTH:
        length = np.linalg.norm(np.diff(points_xy, axis=0), axis=1).sum()
        if length > _MAX_RELATIVE_LENGTH * np.ptp(points_xy, axis=0).sum():
            raise AnnotationError(
                f'the outline is over the limit of {_MAX_RELATIVE_LENGTH} times its width plus '
                'its height'
            )
    return points_xy


def create_box(points_xy: np.ndarray) -> shapely.Geometry:
    """Return the bounding box of (N, 2) points."""
    if not len(points_xy):
        return shapely.Polygon()
    return shapely.box(*points_xy.min(axis=0), *points_xy.max(axis=0))


def create_polygon(points_xy: np.ndarray) -> shapely.Geometry:
    """Return the polygon through (N, 2) points. It is empty if N < 3."""
    return shapely.polygons(points_xy) if len(points_xy) >= 3 else shapely.Polygon()


def trace_mask(mask: np.ndarray) -> shapely.Geometry:
    """Return the polygons, with holes, along the pixel edges of an (H, W) boolean mask."""
    from skimage.measure import find_contours  # slow to import, and only masks need it

    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
    crop = np.pad(mask[y : y + height, x : x + width], 1)
    rings = find_contours(crop, 0.5, fully_connected='high')
    lines = shapely.MultiLineString([ring[:, ::-1] + (x - 0.5, y - 0.5) for ring in rings])
    return shapely.build_area(lines).simplify(0.2)


def repair_polygon(shape: shapely.Geometry) -> shapely.Geometry:
    """Resolve self-intersections and overlapping parts."""
    return shapely.make_valid(shape, method='structure', keep_collapsed=False)


def clip_polygon(shape: shapely.Geometry, region: shapely.Geometry) -> shapely.Geometry:
    """Return the intersection, without the points and lines at which the two only touch."""
    parts = shapely.get_parts(shape.intersection(region))
    return shapely.MultiPolygon([part for part in parts if part.area])


def split_at_holes(shape: shapely.Geometry) -> Iterator[shapely.Polygon]:
    """Yield polygons without holes whose union is `shape`."""
    for part in shapely.get_parts(shape) if shape.geom_type != 'Polygon' else [shape]:
        if not (holes := part.interiors):
            yield part
            continue
        left, top, right, bottom = part.bounds
        cut_x = holes[len(holes) // 2].envelope.centroid.x
        for start, end in ((left, cut_x), (cut_x, right)):
            yield from split_at_holes(clip_polygon(part, shapely.box(start, top, end, bottom)))


def rotate_box(box: shapely.Geometry, degrees: float) -> shapely.Geometry:
    """Return the bounding box of `box` after a rotation about its center."""
    return rotate(box, degrees).envelope
