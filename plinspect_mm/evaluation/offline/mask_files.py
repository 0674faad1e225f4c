"""Read a mask file as wire pixels."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from kornia_rs import io as kornia_io
from PIL.PngImagePlugin import PngImageFile

from plinspect_mm.annotations.mask_io import read_class_mask, read_mask
from plinspect_mm.errors import BadImageError
from plinspect_mm.geometry.raster import resize_image
from plinspect_mm.utils.image_header import get_orientation, open_image, read_orientation
from plinspect_mm.utils.orientation import apply_orientation

_MAX_ASPECT_ERROR = 0.02
_TRANSPOSING_ORIENTATIONS = range(5, 9)


@dataclass(frozen=True)
class MaskFile:
    """A mask of wires. By default its encoding follows from its values, as in `fit`.

    Attributes:
        threshold: Pixel values above it are wire.
        wire_value: The gray level or palette index of wires, in a mask of several classes.
    """

    path: Path
    threshold: float | None = None
    wire_value: int | None = None

    def read(self, size_wh: tuple[int, int], image_path: Path | None) -> np.ndarray:
        """Return the (H, W) mask at `size_wh`, as booleans or as uint8 that is nonzero on wires.

        Args:
            image_path: Its image. A transposed mask gets that file's EXIF orientation.

        Raises:
            BadImageError: The file is unreadable, ambiguous or transposed.
        """
        values = self._read_values()
        height, width = values.shape
        is_transposed = abs(height / width * size_wh[1] / size_wh[0] - 1) < _MAX_ASPECT_ERROR
        if is_transposed and abs(width / height - 1) > 2 * _MAX_ASPECT_ERROR:
            orientation = read_orientation(image_path) if image_path else 1
            if orientation not in _TRANSPOSING_ORIENTATIONS:
                raise BadImageError(
                    f'it is {width}×{height}, but its image is {size_wh[0]}×{size_wh[1]}, and has '
                    'no EXIF orientation that explains it'
                )
            values = apply_orientation(values.astype(np.float32), orientation)
        if values.shape[::-1] == size_wh:
            return values > 0.5 if values.dtype.kind == 'f' else values
        levels = (
            values.clip(0, 1) * 255 if values.dtype.kind == 'f' else (values > 0) * np.uint8(255)
        )
        return resize_image(levels.astype(np.uint8, copy=False), size_wh) > 127

    def _read_values(self) -> np.ndarray:
        if self.wire_value is not None:
            return read_class_mask(self.path, [self.wire_value]).codes == self.wire_value
        if self.threshold is None:
            if (values := decode_binary_png(self.path)) is not None:
                return values
            with open_image(self.path) as image:
                has_colors = image.mode in ('P', 'RGB', 'RGBA') and image.format != 'JPEG'
            if has_colors and len(list_class_codes(self.path)) > 1:
                raise BadImageError(
                    'it has several classes: set --wire-value to the palette index of wires, or '
                    '--threshold 0 if all are wires'
                )
        return read_mask(self.path, self.threshold)


def decode_binary_png(path: Path) -> np.ndarray | None:
    """Return the (H, W) values of an upright PNG of zeros and one rarer value, or else None.

    Nearly all masks are such files, and this is several times as fast as `read_mask`.
    """
    with open_image(path) as image:
        if not isinstance(image, PngImageFile) or 'transparency' in image.info:
            return None
        if image.mode not in ('1', 'L', 'P') or get_orientation(image) != 1:
            return None
        if image.tile[0].args not in ('L', 'P'):  # under 8 bits per pixel
            values = np.asarray(image)
        else:
            try:
                values = kornia_io.decode_image_png_u8(path.read_bytes(), image.size[::-1], 'mono')
            except Exception as error:  # kornia-rs raises the base class
                raise BadImageError('the image data is truncated or damaged') from error
    values = values.view(np.uint8).reshape(values.shape[:2])
    foreground_count = cv2.countNonZero(values)
    is_binary = cv2.sumElems(values)[0] == int(values.max()) * foreground_count
    return values if is_binary and 2 * foreground_count <= values.size else None


def list_class_codes(path: Path) -> set[int]:
    """Return the foreground values of a mask of classes. A mask with soft edges has none."""
    if (values := decode_binary_png(path)) is not None:
        return {int(values.max())} - {0}
    mask = read_class_mask(path)
    return set() if mask.is_soft else set(np.unique(mask.codes[mask.codes > 0]).tolist())
