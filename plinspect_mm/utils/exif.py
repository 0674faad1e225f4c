"""Read the capture time and the camera position from image metadata."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from PIL.ExifTags import IFD, Base

from plinspect_mm.utils.gps import parse_camera_position
from plinspect_mm.utils.image_header import PILLOW_ERRORS, get_exif, open_image


def read_capture_time(path: Path) -> datetime | None:
    """Return the camera's clock at exposure as a naive `datetime`, or None if not recorded.

    The EXIF `DateTime` tag is not used, because editors set it to the time of export.

    Raises:
        BadImageError: If the image header is unreadable.
    """
    with open_image(path) as image:
        tags = get_exif(image).get_ifd(IFD.Exif)
    for time_tag, subsecond_tag in (
        (Base.DateTimeOriginal, Base.SubsecTimeOriginal),
        (Base.DateTimeDigitized, Base.SubsecTimeDigitized),
    ):
        # The standard format is 'YYYY:MM:DD HH:MM:SS', but writers vary the separators.
        fields = re.findall(r'\d+', str(tags.get(time_tag, '')))
        subsecond_digits = re.sub(r'\D', '', str(tags.get(subsecond_tag, '')))
        with suppress(ValueError, OverflowError):  # missing, or the all-zero placeholder
            year, month, day, hour, minute, second = map(int, fields[:6])
            microsecond = int(subsecond_digits.ljust(6, '0')[:6])
            return datetime(year, month, day, hour, minute, second, microsecond)
    return None


def read_camera_position(
    path: Path, on_notice: Callable[[str], None] | None = None
) -> dict[str, float] | None:
    """Read the GPS position of the camera.

    Args:
        path: The image file.
        on_notice: Called with the reason if the image has GPS data but no usable position.

    Returns:
        `latitude` and `longitude` in degrees and, if present, `altitude` in meters as recorded by
        the camera. None if there is no usable position.

    Raises:
        BadImageError: If the image header is unreadable.
    """
    with open_image(path) as image:
        try:
            return parse_camera_position(image)
        except PILLOW_ERRORS as error:  # includes GpsError
            if on_notice:
                on_notice(f'no camera position: {error}')
            return None
