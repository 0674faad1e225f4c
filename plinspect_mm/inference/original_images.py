"""Read the input image of a record, after checking that the file still holds that image."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from plinspect_mm.errors import BadImageError
from plinspect_mm.geometry.raster import resize_image
from plinspect_mm.inference.locations import has_content, resolve_source
from plinspect_mm.structures.prediction import Record
from plinspect_mm.utils.hashing import hash_bytes
from plinspect_mm.utils.image_io import read_image

_SIGNATURE_WH = (16, 16)
_MAX_SIGNATURE_DISTANCE = 12  # mean levels between an image and its own overlay


def read_original(directory: Path, record: Record) -> np.ndarray:
    """Return the upright (H, W, 3) BGR image of `record`, from its `source` or one of its `copies`.

    Raises:
        BadImageError: Each of those files is unreadable or holds another image.
    """
    errors = []
    for source in (record['source'], *record.get('copies', ())):
        path = resolve_source(directory, source)
        try:
            image = read_image(path)
            if _is_image_of_record(directory, record, path, image):
                return image
            errors.append(f'{source}: it is not the image that was inspected')
        except BadImageError as error:
            errors.append(f'{source}: {error}')
    raise BadImageError(errors[0])


def _is_image_of_record(directory: Path, record: Record, path: Path, image: np.ndarray) -> bool:
    if image.shape[:2] != (record['height'], record['width']) or record.get('source_replaced'):
        return False
    if 'content_hash' in record:  # geotagging changes the file and not its pixels
        pixel_hash = hash_bytes(np.ascontiguousarray(image).data)
        return pixel_hash == record['pixel_hash'] or has_content(path, record['content_hash'])
    with suppress(BadImageError):  # format version 1 has no hashes
        overlay = read_image(directory / record['overlay'], _SIGNATURE_WH[0])
        first, second = (resize_image(item, _SIGNATURE_WH) for item in (image, overlay))
        return bool(np.abs(first.astype(int) - second).mean() <= _MAX_SIGNATURE_DISTANCE)
    return True
