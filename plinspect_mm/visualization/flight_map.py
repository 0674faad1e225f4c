"""Project camera positions onto a plane, for the maps of the reports."""

import math
from collections.abc import Sequence
from statistics import median

from plinspect_mm.structures.findings import ImageFindings

_METERS_PER_DEGREE = 111_195
_MAX_STEP_METERS = 1000  # longer than a span, so a larger step separates two flights

type TrackPoint = tuple[int, float, float]


def project_tracks(images: Sequence[ImageFindings]) -> list[list[TrackPoint]]:
    """Return the images that have a position, as tracks in order of capture.

    Each video has its own tracks. The projection is equirectangular around the median latitude.

    Returns:
        Each point as its index in `images`, and meters east and south of the first point.
    """
    records = {
        index: image.record
        for index, image in enumerate(images)
        if image.record.get('camera_position')
    }
    if not records:
        return []
    sort_keys = {
        index: (record.get('video', ''), record.get('time', 0), record.get('capture_time', ''))
        for index, record in records.items()
    }
    indices = sorted(records, key=sort_keys.__getitem__)
    origin = records[indices[0]]['camera_position']
    latitude = median(record['camera_position']['latitude'] for record in records.values())
    x_scale = _METERS_PER_DEGREE * math.cos(math.radians(latitude))

    tracks: list[list[TrackPoint]] = []
    for index in indices:
        position = records[index]['camera_position']
        x = math.remainder(position['longitude'] - origin['longitude'], 360) * x_scale
        y = (origin['latitude'] - position['latitude']) * _METERS_PER_DEGREE
        previous = tracks[-1][-1] if tracks else None
        if (
            not previous
            or sort_keys[previous[0]][0] != sort_keys[index][0]
            or math.dist(previous[1:], (x, y)) > _MAX_STEP_METERS
        ):
            tracks.append([])
        tracks[-1].append((index, round(x, 1), round(y, 1)))
    return tracks
