"""Parse the camera position from EXIF GPS tags, or from XMP where those are incomplete."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from plinspect_mm.utils.image_header import get_exif, get_xmp_property

_DJI_MINI_3_PRO = 'FC3582'  # marks valid fixes as void; without a fix, DJI records (0, 0)
_NEGATIVE_ALTITUDE_REFS = ('1', '3', '\x01', '\x03')  # below the ellipsoid or below sea level
_XMP_COORDINATE_NAMES = (
    'drone-dji:(?:Gps)?Latitude|exif:GPSLatitude',
    'drone-dji:(?:Gps)?Longt?itude|exif:GPSLongitude',  # some DJI firmware misspells it
)


class GpsError(ValueError):
    """An image has GPS data, but it does not determine a position."""


def parse_camera_position(image: Image.Image) -> dict[str, float] | None:
    """Return `latitude`, `longitude` and, if recorded, `altitude`, or None without GPS data.

    Raises:
        GpsError: If the fix is void, or the coordinates are invalid or ambiguous.
    """
    exif = get_exif(image)
    tags = exif.get_ifd(IFD.GPSInfo)
    is_void = (
        _decode_text(tags.get(GPS.GPSStatus)).startswith('V')
        or get_xmp_property(image, 'drone-dji:GpsStatus') == 'Invalid'
    )
    if is_void and _decode_text(exif.get(Base.Model)) != _DJI_MINI_3_PRO:
        raise GpsError('the camera marked its GPS fix as void')
    try:
        coordinates = _parse_exif_coordinates(tags) or _parse_xmp_coordinates(image)
    except GpsError:
        if not (coordinates := _parse_xmp_coordinates(image)):
            raise
    if not coordinates:
        return None
    return build_position(*coordinates, _parse_altitude(tags, image))


def build_position(latitude: float, longitude: float, altitude: float | None) -> dict[str, float]:
    """Return the `camera_position` of a record, rounded to about 1 cm."""
    position = {'latitude': round(latitude, 7), 'longitude': round(longitude, 7)}
    return position if altitude is None else position | {'altitude': round(altitude, 2)}


def _parse_exif_coordinates(tags: Mapping[int, Any]) -> tuple[float, float] | None:
    if GPS.GPSLatitude not in tags and GPS.GPSLongitude not in tags:
        return None
    latitude, longitude = validate_coordinates(
        _convert_to_degrees(tags.get(GPS.GPSLatitude)),
        _convert_to_degrees(tags.get(GPS.GPSLongitude)),
    )
    latitude_ref = _decode_text(tags.get(GPS.GPSLatitudeRef))[:1]
    longitude_ref = _decode_text(tags.get(GPS.GPSLongitudeRef))[:1]
    has_refs = latitude_ref in ('N', 'S') and longitude_ref in ('E', 'W')
    is_signed = min(latitude, longitude) < 0  # nonstandard, but unambiguous
    if not (has_refs or is_signed):
        raise GpsError(
            f'GPSLatitudeRef or GPSLongitudeRef is missing or invalid, so the signs of latitude '
            f'{latitude:.5f} and longitude {longitude:.5f} are unknown'
        )
    return (
        -abs(latitude) if latitude_ref == 'S' else latitude,
        -abs(longitude) if longitude_ref == 'W' else longitude,
    )


def _parse_xmp_coordinates(image: Image.Image) -> tuple[float, float] | None:
    """Parse DJI's signed degrees, or XMP's standard form such as `27,43.5657N`."""
    coordinates = []
    for name_pattern in _XMP_COORDINATE_NAMES:
        if not (text := get_xmp_property(image, name_pattern)):
            return None
        degrees = _convert_to_degrees(tuple(re.sub('[NSEW]$', '', text).split(',')))
        coordinates.append(-abs(degrees) if text.endswith(('S', 'W')) else degrees)
    return validate_coordinates(*coordinates)


def _parse_altitude(tags: Mapping[int, Any], image: Image.Image) -> float | None:
    altitude = _convert_to_float(tags.get(GPS.GPSAltitude))
    if math.isfinite(altitude):
        is_negative = _decode_text(tags.get(GPS.GPSAltitudeRef)) in _NEGATIVE_ALTITUDE_REFS
        return 0 - abs(altitude) if is_negative else altitude  # `0 -` avoids negative zero
    altitude = _convert_to_float(get_xmp_property(image, 'drone-dji:AbsoluteAltitude'))
    return altitude if math.isfinite(altitude) else None


def validate_coordinates(latitude: float, longitude: float) -> tuple[float, float]:
    """Return the arguments, or raise `GpsError` if they are out of range or denote no fix."""
    if not (abs(latitude) <= 90 and abs(longitude) <= 180):
        raise GpsError(f'invalid GPS coordinates: latitude {latitude:g}, longitude {longitude:g}')
    if max(abs(latitude), abs(longitude)) < 0.01:
        raise GpsError('the GPS coordinates are (0, 0), which cameras record without a fix')
    return latitude, longitude


def _convert_to_degrees(value: Any) -> float:
    """Convert degrees, with optional minutes and seconds, to a float. Invalid input gives NaN."""
    degrees, *fractions = value if isinstance(value, tuple) and value else (value,)
    # Writers that store decimal degrees or minutes fill the remaining fields with 0/0.
    parts = [_convert_to_float(degrees)] + [
        0.0 if getattr(part, 'numerator', None) == 0 else _convert_to_float(part)
        for part in fractions
    ]
    magnitude = sum(abs(part) / 60**index for index, part in enumerate(parts))
    return -magnitude if any(part < 0 for part in parts) else magnitude


def _convert_to_float(value: Any) -> float:
    with suppress(TypeError, ValueError, ZeroDivisionError):
        return float(value)
    return math.nan


def _decode_text(value: Any) -> str:
    text = value.decode(errors='replace') if isinstance(value, bytes) else str(value or '')
    return text.strip('\0 ').upper()
