"""Group still images by camera position, so that the images of one tower have one number."""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import product

from plinspect_mm.structures.prediction import Record

GROUP_RADIUS_METERS = 50
_EARTH_RADIUS_METERS = 6_371_000

type Point = tuple[float, ...]


def group_by_position(records: Iterable[Record]) -> dict[str, int]:
    """Return the group number, from 1, of each still image that has a position, by record id.

    In order of capture, an image joins the group whose mean position is nearest and within
    `GROUP_RADIUS_METERS`. Images that are taken all along a line therefore form several groups.
    """
    stills = [item for item in records if item.get('camera_position') and 'video' not in item]
    groups: dict[str, int] = {}
    centers: list[Point] = []
    sizes: list[int] = []
    indices_by_cell: dict[tuple[int, ...], set[int]] = defaultdict(set)
    for record in sorted(stills, key=lambda record: record.get('capture_time', '')):
        point = _convert_to_cartesian(record['camera_position'])
        # Cells are two radii wide, so at most eight of them contain a center within the radius.
        corners = [
            _get_cell(tuple(value + offset for value in point))
            for offset in (-GROUP_RADIUS_METERS, GROUP_RADIUS_METERS)
        ]
        nearby = [
            (math.dist(point, centers[index]), index)
            for cell in product(*zip(*corners, strict=True))
            for index in indices_by_cell.get(cell, ())
        ]
        distance, index = min(nearby, default=(math.inf, 0))
        if distance > GROUP_RADIUS_METERS:
            index = len(centers)
            centers.append(point)
            sizes.append(0)
        indices_by_cell[_get_cell(centers[index])].discard(index)
        sizes[index] += 1
        centers[index] = tuple(
            mean + (value - mean) / sizes[index]
            for mean, value in zip(centers[index], point, strict=True)
        )
        indices_by_cell[_get_cell(centers[index])].add(index)
        groups[record['id']] = index + 1
    return groups


def _convert_to_cartesian(position: dict[str, float]) -> Point:
    """Return Earth-centered coordinates in meters, which have no seam at 180° or at the poles."""
    latitude, longitude = math.radians(position['latitude']), math.radians(position['longitude'])
    radius = _EARTH_RADIUS_METERS * math.cos(latitude)
    height = _EARTH_RADIUS_METERS * math.sin(latitude)
    return radius * math.cos(longitude), radius * math.sin(longitude), height


def _get_cell(point: Point) -> tuple[int, ...]:
    return tuple(math.floor(value / (2 * GROUP_RADIUS_METERS)) for value in point)
