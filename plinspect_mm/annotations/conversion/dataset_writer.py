"""Write the images, tiles and COCO files of a converted dataset."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path, PurePosixPath

import numpy as np
import shapely
from shapely.affinity import scale, translate

from plinspect_mm.annotations.annotated_image import AnnotatedImage, Annotation
from plinspect_mm.annotations.coco_writer import write_coco
from plinspect_mm.annotations.conversion.image_scan import ImageScan
from plinspect_mm.annotations.shapes import clip_polygon
from plinspect_mm.geometry.raster import resize_image
from plinspect_mm.geometry.tiling import Box, Tiler
from plinspect_mm.utils.image_io import read_image, requires_reencoding, write_image

_MIN_VISIBLE_BOX_FRACTION = 0.2
_MIN_DOWNSCALED_SIDE = 8  # in pixels. A smaller object is no training target.


class DatasetWriter:
    """Writes `images/` and `annotations/` under `directory`, one split at a time."""

    def __init__(self, directory: Path, classes: Sequence[str]) -> None:
        self._directory, self._classes = directory, classes
        self._used_names: set[str] = set()

    def write_split(self, split: str, images: Sequence[AnnotatedImage]) -> None:
        self._write_coco(split, list(map(self._write_image, images)))

    def write_tiled_split(
        self,
        split: str,
        images: Sequence[AnnotatedImage],
        scans: Mapping[Path, ImageScan],
        empty_probability: float,
        rng: np.random.Generator,
        whole_image: bool = True,
    ) -> int:
        """Write both the whole images and their tiles, and return the number of tiles.

        Args:
            empty_probability: The probability of keeping a tile without annotations.
            whole_image: Also list each image downscaled to one tile, as the tiler's whole-image
                pass sees it. These views do not count as tiles.
        """
        images = list(map(self._write_image, images))
        self._write_coco(f'whole/{split}', images)
        tiles = [
            tile
            for image in images
            for tile in self._move_tiles(
                image, scans[image.path].tile_paths, empty_probability, rng
            )
        ]
        views = [
            view
            for image in (images if whole_image else ())
            if (view := self._write_view(image, scans[image.path], empty_probability, rng))
        ]
        self._write_coco(split, tiles + views)
        return len(tiles)

    def _write_coco(self, name: str, images: Sequence[AnnotatedImage]) -> None:
        write_coco(self._directory / 'annotations' / f'{name}.json', images, self._classes)

    def _write_image(self, image: AnnotatedImage) -> AnnotatedImage:
        """Copy the file or, if tools would decode it differently, its upright 8-bit pixels."""
        name, path = self._reserve_name(PurePosixPath(image.name))
        if requires_reencoding(image.path):
            write_image(path, read_image(image.path))
        else:
            shutil.copyfile(image.path, path)
        return replace(image, name=name)

    def _move_tiles(
        self,
        image: AnnotatedImage,
        tile_paths: Mapping[Box, Path],
        empty_probability: float,
        rng: np.random.Generator,
    ) -> Iterator[AnnotatedImage]:
        base_name = PurePosixPath('tiles', image.name)
        for box_xyxy, tile_path in tile_paths.items():
            left, top, right, bottom = box_xyxy
            labels = _crop_annotations(image.labels, box_xyxy)
            # If an annotation was lost, a tile without any may not be a negative.
            if labels or (image.is_complete and rng.random() < empty_probability):
                name, path = self._reserve_name(
                    base_name.with_stem(f'{base_name.stem}_x{left}_y{top}')
                )
                tile_path.rename(path)
                yield AnnotatedImage(path, name, labels, (right - left, bottom - top))

    def _write_view(
        self,
        image: AnnotatedImage,
        scan: ImageScan,
        empty_probability: float,
        rng: np.random.Generator,
    ) -> AnnotatedImage | None:
        tile_wh, image_wh = min(scan.tile_paths)[2:], max(scan.tile_paths)[2:]
        if not (view_wh := Tiler(tile_wh).compute_view_size(image_wh)):
            return None
        labels = _downscale_annotations(image.labels, np.divide(view_wh, image_wh))
        if not (labels or (image.is_complete and rng.random() < empty_probability)):
            return None
        base_name = PurePosixPath('tiles', image.name)
        name, path = self._reserve_name(base_name.with_stem(f'{base_name.stem}_whole'))
        write_image(path, resize_image(read_image(image.path, min(view_wh)), view_wh))
        return AnnotatedImage(path, name, labels, view_wh)

    def _reserve_name(self, preferred: PurePosixPath) -> tuple[str, Path]:
        """Return a name that is unused even on a case-insensitive file system, and its path."""
        name, number = preferred, 1
        while str(name).casefold() in self._used_names:
            number += 1
            name = preferred.with_stem(f'{preferred.stem}-{number}')
        self._used_names.add(str(name).casefold())
        path = self._directory / 'images' / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return str(name), path


def _crop_annotations(labels: Sequence[Annotation], box_xyxy: Box) -> tuple[Annotation, ...]:
    """Return the annotations in a tile's coordinates, without boxes that are barely visible."""
    tile, cropped = shapely.box(*box_xyxy), []
    for label in compress(labels, shapely.intersects([label.shape for label in labels], tile)):
        part = clip_polygon(label.shape, tile)
        min_fraction = _MIN_VISIBLE_BOX_FRACTION if label.kind == 'box' else 0
        if part.area > min_fraction * min(label.shape.area, tile.area):
            cropped.append(replace(label, shape=translate(part, -box_xyxy[0], -box_xyxy[1])))
    return tuple(cropped)


def _downscale_annotations(
    labels: Sequence[Annotation], scale_xy: np.ndarray
) -> tuple[Annotation, ...]:
    """Return the annotations scaled about the origin, without those that become too small."""
    bounds_xyxy = shapely.bounds([label.shape for label in labels]).reshape(-1, 4)
    long_sides = ((bounds_xyxy[:, 2:] - bounds_xyxy[:, :2]) * scale_xy).max(1)
    return tuple(
        replace(label, shape=scale(label.shape, *scale_xy, origin=(0, 0)))
        for label in compress(labels, long_sides >= _MIN_DOWNSCALED_SIDE)
    )
