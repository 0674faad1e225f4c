"""Read the camera position and the clock from the subtitle file that DJI writes beside a video."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import batched
from pathlib import Path
from typing import Any

from plinspect_mm.utils.gps import GpsError, build_position, validate_coordinates

_MAX_CUE_DISTANCE_SECONDS = 2  # some models write one cue per second, from 1 s on
_NUMBER = r'([-+]?\d+(?:\.\d+)?)'
_CUE_START = re.compile(r'(\d+):(\d\d):(\d\d[,.]\d+)\s*-->.*')
_LATITUDE = re.compile(rf'\blatitude\s*:?\s*{_NUMBER}', re.IGNORECASE)
_LONGITUDE = re.compile(rf'\blongt?itude\s*:?\s*{_NUMBER}', re.IGNORECASE)  # DJI's spelling too
_TUPLE = re.compile(rf'\b(?:GPS|RTK)\s*\(\s*{_NUMBER}\s*,\s*{_NUMBER}')
# The layouts whose tuple starts with the latitude: `GPS(…,0.0M)` and `BAROMETER(…)`.
_LATITUDE_FIRST = re.compile(r'GPS\s*\([^)]*M\s*\)|BAROMETER\s*\(')
_ALTITUDES = [
    re.compile(rf'\b{name}\s*[:(=]?\s*{_NUMBER}')
    for name in ('abs_alt', 'altitude', 'BAROMETER', 'Hb?', 'rel_alt')
]
_CLOCK = re.compile(r'(\d{4})[-./](\d\d?)[-./](\d\d?)[ T]+(\d\d?):(\d\d):(\d\d)(?:[,.:](\d{3}))?')


def find_subtitle_file(video_path: Path) -> Path | None:
    """Return the `.SRT` file with the name of a video, if there is one."""
    paths = (video_path.with_suffix(suffix) for suffix in ('.SRT', '.srt', '.Srt'))
    return next(filter(Path.is_file, paths), None)


def read_frame_details(path: Path, times: Sequence[float]) -> list[dict[str, Any]]:
    """Return `camera_position` and `capture_time`, where known, for each time in the video.

    A frame takes them from its cue or, if that has no fix, from the nearest one within 2 s.
    """
    _, *parts = _CUE_START.split(path.read_text('utf-8', 'replace'))
    cues = sorted(
        (int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(',', '.')), text)
        for hours, minutes, seconds, text in batched(parts, 4, strict=True)
    )
    start_times = [start_time for start_time, _ in cues]
    return [_find_details(cues, start_times, time) for time in times]


def _find_details(
    cues: list[tuple[float, str]], start_times: list[float], time: float
) -> dict[str, Any]:
    first, current, last = (
        bisect_right(start_times, time + offset)
        for offset in (-_MAX_CUE_DISTANCE_SECONDS, 0.002, _MAX_CUE_DISTANCE_SECONDS)
    )
    details: dict[str, Any] = {}
    for index in sorted(range(first, last), key=lambda index: abs(index - (current - 1))):
        start_time, text = cues[index]
        if 'capture_time' not in details and (clock := _parse_clock(text)):
            capture_time = clock + timedelta(seconds=time - start_time)
            details['capture_time'] = capture_time.isoformat(timespec='seconds')
        if position := _parse_position(text):
            return details | {'camera_position': position}
    return details


def _parse_clock(text: str) -> datetime | None:
    if match := _CLOCK.search(text):
        year, month, day, hour, minute, second, millisecond = map(int, match.groups('0'))
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second, 1000 * millisecond)
    return None


def _parse_position(text: str) -> dict[str, float] | None:
    if (latitude_match := _LATITUDE.search(text)) and (longitude_match := _LONGITUDE.search(text)):
        latitude, longitude = float(latitude_match[1]), float(longitude_match[1])
    elif match := _TUPLE.search(text):
        longitude, latitude = float(match[1]), float(match[2])
        if abs(latitude) > 90 or (abs(longitude) <= 90 and _LATITUDE_FIRST.search(text)):
            longitude, latitude = latitude, longitude
    else:
        return None
    altitudes = (float(match[1]) for pattern in _ALTITUDES if (match := pattern.search(text)))
    try:
        return build_position(*validate_coordinates(latitude, longitude), next(altitudes, None))
    except GpsError:
        return None
