"""Decode each image once, for everything that a conversion needs of its pixels."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import cv2

from plinspect_mm.annotations.annotated_image import AnnotatedImage
from plinspect_mm.annotations.diagnostics import Diagnostics
from plinspect_mm.annotations.grouping import ImageFeatures, compute_fingerprint
from plinspect_mm.annotations.validation import validate_image
from plinspect_mm.geometry.raster import scale_size
from plinspect_mm.geometry.tiling import Box, Tiler
from plinspect_mm.utils.concurrency import MAX_WORKERS
from plinspect_mm.utils.exif import read_camera_position, read_capture_time
from plinspect_mm.utils.image_io import read_image, write_image

_FINGERPRINT_SIDE = 256
_PREVIEW_SIDE = 1280


@dataclass(frozen=True)
class ImageScan:
    """What one decode of an image yields.

    Attributes:
        preview_path: The image itself, or a smaller copy that is quicker to decode.
        tile_paths: All tiles, by their box. Which of them are kept depends on the split.
    """

    features: ImageFeatures
    preview_path: Path
    tile_paths: dict[Box, Path]


def validate_and_scan_images(
    images: Sequence[AnnotatedImage],
    tile_wh: tuple[int, int] | None,
    line_width: float,
    scratch_directory: Path,
    diagnostics: Diagnostics,
) -> tuple[list[AnnotatedImage], dict[Path, ImageScan]]:
    """Validate the annotations while worker threads decode the images.

    Returns:
        The validated images, except the unreadable ones, and their scans by path.
    """
    validated, scans = [], {}
    pool = ThreadPoolExecutor(MAX_WORKERS)
    try:
        futures = [
            pool.submit(_scan_image, image, tile_wh, scratch_directory / str(index))
            for index, image in enumerate(images)
        ]
        for image, future in zip(images, futures, strict=True):
            with diagnostics.skip_on_error(image.name):
                image = validate_image(image, diagnostics, line_width)
                scans[image.path] = future.result()
                validated.append(image)
    finally:
        pool.shutdown(cancel_futures=True)
    return validated, scans


def _scan_image(
    image: AnnotatedImage, tile_wh: tuple[int, int] | None, directory: Path
) -> ImageScan:
    pixels = read_image(image.path, None if tile_wh else _FINGERPRINT_SIDE)
    size_wh = pixels.shape[1], pixels.shape[0]
    preview_path, tile_paths = image.path, {}
    if tile_wh:
        directory.mkdir()
        for index, tile in enumerate(Tiler(tile_wh).compute_tiles(size_wh)):
            tile_paths[tile.box_xyxy] = directory / f'{index}{PurePosixPath(image.name).suffix}'
            write_image(tile_paths[tile.box_xyxy], tile.crop(pixels))
        if max(size_wh) > _PREVIEW_SIDE:
            pixels = cv2.resize(pixels, scale_size(size_wh, _PREVIEW_SIDE / max(size_wh)))
            write_image(preview_path := directory / 'preview.jpg', pixels)
    position = read_camera_position(image.path)
    features = ImageFeatures(
        image.name,
        compute_fingerprint(pixels),
        read_capture_time(image.path),
        (position['latitude'], position['longitude']) if position else None,
    )
    return ImageScan(features, preview_path, tile_paths)
