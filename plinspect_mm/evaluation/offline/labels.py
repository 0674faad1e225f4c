"""The ground truth of an evaluation."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from plinspect_mm.annotations import AnnotationError
from plinspect_mm.annotations.coco_writer import encode_polygons
from plinspect_mm.annotations.formats import coco
from plinspect_mm.annotations.shapes import parse_points
from plinspect_mm.evaluation.functional.cables import (
    Cables,
    Polygons,
    find_mask_pixels,
    rasterize_cables,
)
from plinspect_mm.evaluation.offline.mask_files import MaskFile
from plinspect_mm.geometry.raster import resize_map


class LabeledObject(NamedTuple):
    """One annotation. `region` is a geometry, a COCO segmentation, or None for a box."""

    class_name: str
    box_xywh: Sequence[float]
    area: float
    is_crowd: bool
    region: Any
    is_line: bool = False


@dataclass(frozen=True)
class LabeledImage:
    """An image and its ground truth.

    Attributes:
        path: The image file. COCO files and binary masks can be scored without it.
        mask: A binary mask of all wires, in place of `objects`.
        is_traced: Whether the regions were traced along the pixel edges of a mask.
    """

    name: str
    path: Path | None
    size_wh: tuple[int, int] | None
    split: str | None
    objects: Sequence[LabeledObject] = ()
    mask: MaskFile | None = None
    is_traced: bool = False

    def load_cables(self, wire_classes: Collection[str]) -> Cables:
        """Rasterize as `PowerLineMetric` does. A region that came from a mask keeps its pixels.

        Raises:
            AnnotationError: A region is invalid, or the image size is unknown.
            BadImageError: The mask is unreadable.
        """
        if not self.size_wh:
            raise AnnotationError('its size is not declared, and its file was not found')
        if self.mask:
            return Cables(self.mask.read(self.size_wh, self.path).astype(bool, copy=False))
        polygons: list[Polygons] = []
        pixels_xy = []
        for region in (x.region for x in self.objects if x.class_name in wire_classes and x.region):
            if isinstance(region, dict):
                pixels_xy.append(find_mask_pixels(decode_rle_at_size(region, self.size_wh)))
            elif isinstance(region, list):
                polygons.append(list(map(parse_points, region)))
            elif self.is_traced:
                (covered_xy,) = rasterize_cables(self.size_wh, [encode_polygons(region)]).pixels_xy
                pixels_xy.append(covered_xy[shapely.contains_xy(region, covered_xy + 0.5)])
            else:
                polygons.append(encode_polygons(region))
        return rasterize_cables(self.size_wh, polygons, pixels_xy)


@dataclass(frozen=True)
class Labels:
    """The ground truth. Class names have one spelling each.

    Attributes:
        classes: The classes that have an annotation, sorted.
        wire_classes: Those of them that consist of lines.
        coco_files: The image indices and the class names by id, for each COCO file.
    """

    images: list[LabeledImage]
    classes: list[str]
    wire_classes: list[str]
    coco_files: list[CocoIds] = field(default_factory=list)

    def list_names(self) -> dict[int, str]:
        """Return the name of each image, by its index."""
        return {index: image.name for index, image in enumerate(self.images)}


class CocoIds(NamedTuple):
    """What the ids of one COCO file refer to."""

    image_indices: dict[coco.Key, int]
    class_names: dict[coco.Key, str]


def decode_rle_at_size(rle: dict[str, Any], size_wh: tuple[int, int]) -> np.ndarray:
    """Return the (H, W) boolean mask of a COCO RLE, resized to `size_wh` by nearest neighbor."""
    return resize_map(coco.decode_rle(rle)[None], size_wh)[0]
