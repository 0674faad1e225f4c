"""Decode image files to upright 8-bit BGR arrays, and encode arrays to files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import JpegImagePlugin, TiffImagePlugin
from PIL.ExifTags import Base

from plinspect_mm.errors import BadImageError
from plinspect_mm.utils.bit_depth import convert_to_uint8
from plinspect_mm.utils.image_header import get_bit_depth, get_orientation, open_image
from plinspect_mm.utils.jpeg import decode_jpeg, has_end_marker
from plinspect_mm.utils.orientation import apply_orientation
from plinspect_mm.utils.tiff import decode_tiff


def read_image(path: Path, preview_side: int | None = None) -> np.ndarray:
    """Decode an image file, apply its orientation and convert it to 8 bits. Thread-safe.

    Args:
        path: The file.
        preview_side: Allows decoding a JPEG at a reduced size, which is faster, provided that
            both sides keep at least this many pixels.

    Returns:
        (H, W, 3) uint8 BGR image.

    Raises:
        BadImageError: If the file is unreadable or too large, or pixel data was lost.
    """
    with open_image(path) as header:
        orientation = get_orientation(header)
        if isinstance(header, JpegImagePlugin.JpegImageFile):
            max_reduction = min(header.size) / preview_side if preview_side else 1
            reduction = next((factor for factor in (8, 4, 2) if factor <= max_reduction), 1)
            image = decode_jpeg(path.read_bytes(), reduction)
        elif not isinstance(header, TiffImagePlugin.TiffImageFile):
            image = _decode_with_opencv(path)
        elif (tiff_image := decode_tiff(path)) is not None:
            image = tiff_image
        else:  # Pillow converts palette, CMYK and other color spaces, and applies the orientation
            return cv2.cvtColor(np.asarray(header.convert('RGB')), cv2.COLOR_RGB2BGR)
    return apply_orientation(image, orientation)


def requires_reencoding(path: Path) -> bool:
    """Return whether MMDetection's `LoadImageFromFile` may decode a file unlike `read_image`."""
    with open_image(path) as header:
        if get_orientation(header) != 1 or get_bit_depth(header) > 8:
            return True
        if isinstance(header, TiffImagePlugin.TiffImageFile):
            return header.mode not in ('L', 'RGB') or Base.ExtraSamples in header.tag_v2
        if not isinstance(header, JpegImagePlugin.JpegImageFile):
            return False
        data = path.read_bytes()
        return not (data.endswith(b'\xff\xd9') or has_end_marker(data))


def write_image(path: Path, image: np.ndarray) -> None:
    """Encode a BGR or single-channel image in the format that the suffix of `path` names."""
    path.write_bytes(cv2.imencode(path.suffix, image)[1].data)


@contextmanager
def add_path_to_errors(path: Path) -> Iterator[None]:
    """Prefix the message of a `BadImageError` that the block raises with `path`."""
    try:
        yield
    except BadImageError as error:
        raise BadImageError(f'{path}: {error}') from error


def _decode_with_opencv(path: Path) -> np.ndarray:
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    image = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if image is None:
        raise BadImageError('the image data is truncated or damaged')
    return convert_to_uint8(image)
