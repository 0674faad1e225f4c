"""Decode TIFF files with tifffile.

OpenCV ignores decoding errors in 8-bit TIFFs, and misreads planar, floating-point and rotated
tiled ones.
"""

from pathlib import Path

import cv2
import numpy as np

from plinspect_mm.errors import BadImageError
from plinspect_mm.utils.bit_depth import convert_to_uint8


def decode_tiff(path: Path) -> np.ndarray | None:
    """Decode the first page, ignoring its orientation and any alpha channel.

    Returns:
        (H, W, 3) uint8 BGR image, or None if the pixels are neither grayscale nor RGB with at least
        8 bits per sample.

    Raises:
        BadImageError: If the pixel data is truncated or cannot be decompressed.
    """
    import tifffile  # slow to import, and only TIFF input needs it

    try:
        with tifffile.TiffFile(path) as file:
            page = file.pages.first
            extents = zip(page.dataoffsets, page.databytecounts, strict=False)
            if max(map(sum, extents), default=0) > file.filehandle.size:
                raise ValueError('the file ends before its last strip or tile')
            is_inverted = page.photometric == tifffile.PHOTOMETRIC.MINISWHITE
            if page.photometric > tifffile.PHOTOMETRIC.RGB:  # the lower values are grayscale
                return None
            if page.bitspersample not in (8, 10, 12, 14, 16, 32, 64):
                return None
            # (planes, depth, H, W, samples), of which either planes or samples is 1
            pixels = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    except (ValueError, RuntimeError) as error:  # codec errors derive from RuntimeError
        raise BadImageError(f'the image data is truncated or damaged ({error})') from error
    channels = pixels[0] if len(pixels) == 1 else pixels[..., 0].transpose(1, 2, 0)
    is_gray = channels.shape[2] < 3  # GDAL tags 16-bit RGB as grayscale with extra samples
    image = convert_to_uint8(np.ascontiguousarray(channels[..., : 1 if is_gray else 3]))
    image = ~image if is_inverted else image
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if is_gray else cv2.COLOR_RGB2BGR)
