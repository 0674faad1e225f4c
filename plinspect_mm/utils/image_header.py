"""Read the size, orientation and metadata of an image file without decoding its pixels."""

import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from PIL import Image, PngImagePlugin, TiffImagePlugin, UnidentifiedImageError
from PIL.ExifTags import Base

from plinspect_mm.errors import BadImageError

MAX_MEGAPIXELS = 170
_PNG_METADATA_CHUNKS = (b'eXIf', b'iTXt', b'tEXt', b'zTXt')
# Pillow raises all of these for malformed files.
PILLOW_ERRORS = (OSError, SyntaxError, ValueError, struct.error)


class _TiffHeader(TiffImagePlugin.TiffImageFile):
    """The tags of a TIFF whose pixel format Pillow does not support, such as float RGB."""

    def _setup(self) -> None:
        self._size = self.tag_v2[Base.ImageWidth], self.tag_v2[Base.ImageLength]
        self._mode = 'F'


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open an image with Pillow, without decoding it.

    Raises:
        BadImageError: If the file is unreadable or exceeds `MAX_MEGAPIXELS`. Pillow's errors
            inside the `with` block are converted too.
    """
    size_message = f'larger than the limit of {MAX_MEGAPIXELS} megapixels'
    try:
        with _open_with_pillow(path) as image:
            if image.width * image.height > MAX_MEGAPIXELS * 10**6:
                raise BadImageError(size_message)
            yield image
    except Image.DecompressionBombError as error:
        raise BadImageError(size_message) from error
    except UnidentifiedImageError as error:
        raise BadImageError('not an image in a supported format, or a truncated header') from error
    except PILLOW_ERRORS as error:
        raise BadImageError(getattr(error, 'strerror', None) or str(error)) from error


def read_orientation(path: Path) -> int:
    """Return the orientation of an image file, from 1 (upright) to 8 as defined by EXIF."""
    with open_image(path) as image:
        return get_orientation(image)


def read_upright_size(path: Path) -> tuple[int, int]:
    """Return the (width, height) of the array that `read_image` returns for `path`."""
    with open_image(path) as image:
        width, height = image.size
        if isinstance(image, TiffImagePlugin.TiffImageFile):  # its `size` may be transposed already
            width, height = image.tag_v2[Base.ImageWidth], image.tag_v2[Base.ImageLength]
        return (height, width) if get_orientation(image) >= 5 else (width, height)


def get_orientation(image: Image.Image) -> int:
    """Return the orientation from EXIF, else from XMP. A missing or invalid value gives 1."""
    value = get_exif(image).get(Base.Orientation) or get_xmp_property(image, 'tiff:Orientation')
    return int(str(value)) if re.fullmatch('[1-8]', str(value)) else 1


def get_exif(image: Image.Image) -> Image.Exif:
    """Return the EXIF tags of an open image. Malformed EXIF data counts as absent."""
    if isinstance(image, PngImagePlugin.PngImageFile):
        _load_trailing_png_metadata(image)
    try:
        return Image.Image.getexif(image)  # the PNG override would decode the pixels
    except PILLOW_ERRORS:
        return Image.Exif()


def get_xmp_property(image: Image.Image, name_pattern: str) -> str | None:
    """Return the first XMP attribute or element whose prefixed name matches a regex, if any."""
    xmp = image.info.get('xmp', b'')
    text = xmp.decode(errors='replace') if isinstance(xmp, bytes) else str(xmp)
    match = re.search(rf"""[<\s](?:{name_pattern})\s*(?:=\s*["']|>)([^"'<]*)""", text)
    return match[1].strip() if match else None


def get_bit_depth(image: Image.Image) -> int:
    """Return the number of bits that the file stores per sample, or 8 if it stores fewer."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return max(8, *image.tag_v2.get(Base.BitsPerSample, (1,)))
    if isinstance(image, PngImagePlugin.PngImageFile):
        return 16 if any(';16' in str(tile.args) for tile in image.tile) else 8
    return 8


def _open_with_pillow(path: Path) -> Image.Image:
    with warnings.catch_warnings(action='ignore', category=Image.DecompressionBombWarning):
        try:
            return Image.open(path)
        except UnidentifiedImageError:
            with suppress(*PILLOW_ERRORS):
                return _TiffHeader(path)
            raise


def _load_trailing_png_metadata(image: PngImagePlugin.PngImageFile) -> None:
    """Add the metadata chunks that follow the pixel data to `image.info`."""
    if not (image.tile and image.png and image.fp):  # already decoded, along with its metadata
        return
    with suppress(*PILLOW_ERRORS):
        image.fp.seek(image.tile[0].offset - 8)  # the header of the first IDAT chunk
        while (chunk := image.png.read())[0] != b'IEND':
            chunk_type, data_offset, length = chunk
            if chunk_type in _PNG_METADATA_CHUNKS:
                image.png.call(*chunk)
            image.fp.seek(data_offset + length + 4)  # skips the CRC
