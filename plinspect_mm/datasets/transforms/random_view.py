"""Geometric and photometric augmentation for a box detector with few training images."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS
from mmdet.structures.bbox import HorizontalBoxes

from plinspect_mm.datasets.backgrounds import find_backgrounds
from plinspect_mm.datasets.transforms.sampling import (
    get_generator,
    rotate_and_flip,
    sample_log_uniform,
)
from plinspect_mm.geometry.raster import resize_image, scale_size, to_opencv_affine
from plinspect_mm.geometry.tiling.tiler import Tiler
from plinspect_mm.synthetic.camera import jitter_color, simulate_sensor
from plinspect_mm.synthetic.scenery import draw_ground_marks, draw_pole
from plinspect_mm.utils.image_io import add_path_to_errors, read_image

_MIN_VISIBLE_FRACTION = 0.25
_MIN_AREA = 12
_MIN_ASPECT_RATIO = 2.5
_CLOSE_UP_ZOOM = 1.15  # the largest zoom of a close-up, relative to that of other views
_CACHE_SIZE = 40
_MIN_WARP_SCALE = 0.6


@dataclass(frozen=True)
class _SourceImage:
    image: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray
    ignored: np.ndarray


@TRANSFORMS.register_module()
class RandomView(BaseTransform):
    """Rotate, flip and zoom an image onto a background, and simulate another camera.

    Args:
        size: (width, height) of a view.
        zoom: The range of the image's long side, relative to the view's.
        backgrounds: Directories of images without objects. Without them the background is gray.
        empty_share: The probability of only a background, with rendered roads and poles.
        close_share: The probability of a mosaic of close-ups of small objects, from this image
            and recently loaded ones.
        close_grid: The columns and rows of that mosaic.
        rotation_probability: The probability of an arbitrary angle, which loosens the boxes. It
            is halved in a mosaic. Other views are rotated by a multiple of 90 degrees.
        upright_probability: The probability that such a view is not rotated at all.
        aspect_sigma: The standard deviation of the logarithm of each axis' scale.
    """

    def __init__(
        self,
        size: Sequence[int] = (576, 448),
        zoom: Sequence[float] = (0.85, 2.2),
        backgrounds: Sequence[str] = (),
        empty_share: float = 0.08,
        close_share: float = 0.0,
        close_grid: Sequence[int] = (2, 2),
        rotation_probability: float = 0.5,
        upright_probability: float = 0.25,
        aspect_sigma: float = 0.08,
    ) -> None:
        self.size_wh, self.zoom = (size[0], size[1]), zoom
        self.backgrounds = [self._load_background(path) for path in find_backgrounds(backgrounds)]
        self.empty_share = empty_share if backgrounds else 0
        self.close_share = close_share
        self.cell_wh = (-(-size[0] // close_grid[0]), -(-size[1] // close_grid[1]))
        self.rotation_probability = rotation_probability
        self.upright_probability, self.aspect_sigma = upright_probability, aspect_sigma
        # By `annotated_labels`: the images of one mosaic must have the same classes annotated.
        self._caches: dict[tuple[int, ...] | None, deque[_SourceImage]] = {}

    def _load_background(self, path: Path) -> np.ndarray:
        with add_path_to_errors(path):
            image = read_image(path)
        scale = 2 * max(self.size_wh) / max(image.shape)
        return resize_image(image, scale_size((image.shape[1], image.shape[0]), scale))

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        rng = get_generator(results)
        is_empty, is_close_up = rng.random() < self.empty_share, rng.random() < self.close_share
        view, current = self._sample_background(is_empty, rng), self._load_source(results)
        cache = self._caches.setdefault(results.get('annotated_labels'), deque(maxlen=_CACHE_SIZE))
        cache.append(current)
        if is_empty:
            results.pop('annotated_labels', None)  # a background has no object of any class
        cell_wh = self.cell_wh if is_close_up else self.size_wh
        boxes, labels, ignored = [np.empty((0, 4))], [current.labels[:0]], [current.ignored[:0]]
        cells = [] if is_empty else Tiler(cell_wh).compute_tiles(self.size_wh)
        for cell_index, cell in enumerate(cells):
            source = cache[rng.integers(len(cache))] if cell_index else current
            long_side = self._sample_long_side(is_close_up, rng)
            image, resized_boxes = _reduce_with_boxes(source.image, source.boxes, long_side)
            linear, shift = self._sample_affine(
                image, resized_boxes, long_side, cell.size_wh, is_close_up, rng
            )
            canvas, warp = cell.crop(view), to_opencv_affine(linear, shift)
            cv2.warpAffine(image, warp, cell.size_wh, canvas, borderMode=cv2.BORDER_TRANSPARENT)
            view_boxes, visible = transform_boxes(resized_boxes, linear, shift, cell.size_wh)
            boxes.append(view_boxes[visible] + cell.box_xyxy[:2] * 2)
            labels.append(source.labels[visible])
            ignored.append(source.ignored[visible])
        pixel_size = rng.uniform(1, 1.6) if rng.random() < 0.15 else 1.0
        return results | {
            'img': simulate_sensor(jitter_color(view, rng), pixel_size, rng),
            'img_shape': self.size_wh[::-1],
            'gt_bboxes': HorizontalBoxes(np.concatenate(boxes, dtype=np.float32)),
            'gt_bboxes_labels': np.concatenate(labels),
            'gt_ignore_flags': np.concatenate(ignored),
        }

    def _load_source(self, results: dict[str, Any]) -> _SourceImage:
        """Reduce the sample to the largest size that a view can need."""
        max_side = _CLOSE_UP_ZOOM * self.zoom[1] * max(self.size_wh)
        image, boxes = _reduce_with_boxes(results['img'], results['gt_bboxes'].numpy(), max_side)
        return _SourceImage(image, boxes, results['gt_bboxes_labels'], results['gt_ignore_flags'])

    def _sample_background(self, add_clutter: bool, rng: np.random.Generator) -> np.ndarray:
        if not self.backgrounds:
            return np.full((*self.size_wh[::-1], 3), 114, np.uint8)
        image = self.backgrounds[rng.integers(len(self.backgrounds))]
        linear = rotate_and_flip(rng.uniform(0, 2 * np.pi), rng) * 0.55 * 4 ** rng.random()
        side = max(self.size_wh)
        warp = to_opencv_affine(linear, side / 2 - linear @ rng.uniform(0, image.shape[1::-1]))
        background = cv2.warpAffine(image, warp, (side, side), borderMode=cv2.BORDER_REFLECT)
        for _ in range(rng.integers(3) if add_clutter else 0):
            (draw_pole if rng.random() < 0.25 else draw_ground_marks)(background, rng)
        return background[: self.size_wh[1], : self.size_wh[0]]

    def _sample_long_side(self, is_close_up: bool, rng: np.random.Generator) -> float:
        low, high = self.zoom
        if is_close_up:
            low, high = (low * high) ** 0.5, _CLOSE_UP_ZOOM * high
        elif rng.random() < 0.12:  # a distant view
            low, high = low / 3, low
        return sample_log_uniform(low, high, rng) * max(self.size_wh)

    def _sample_affine(
        self,
        image: np.ndarray,
        boxes: np.ndarray,
        long_side: float,
        size_wh: tuple[int, int],
        is_close_up: bool,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the (2, 2) linear part and the (2,) shift of the image-to-view map."""
        sizes_wh = boxes[:, 2:] - boxes[:, :2]
        sides = np.sort(sizes_wh)
        # A large, squarish box may hold a diagonal object, whose rotated box cannot be derived.
        is_large = sides[:, 0] > 0.15 * max(image.shape)
        is_ambiguous = is_large & (sides[:, 1] < _MIN_ASPECT_RATIO * sides[:, 0])
        probability = self.rotation_probability / (2 if is_close_up else 1)
        rotate_freely = not is_ambiguous.any() and rng.random() < probability
        quarter_turns = 0 if rng.random() < self.upright_probability else rng.integers(1, 4)
        angle = rng.uniform(0, 2 * np.pi) if rotate_freely else quarter_turns * np.pi / 2
        linear = rotate_and_flip(angle, rng) * np.exp(rng.normal(0, self.aspect_sigma, 2))
        linear *= long_side / max(image.shape)
        anchor_xy = np.divide(image.shape[1::-1], 2)
        if len(boxes):
            weights = 1 / (sides[:, 1] + 1)
            anchor_box = rng.choice(boxes, p=weights / weights.sum() if is_close_up else None)
            center_xy = anchor_box.reshape(2, 2).mean(0)
            anchor_xy = center_xy if is_close_up else (anchor_xy + 2 * center_xy) / 3
        return linear, rng.uniform(0.25, 0.75, 2) * size_wh - linear @ anchor_xy


def _reduce_with_boxes(
    image: np.ndarray, boxes: np.ndarray, long_side: float
) -> tuple[np.ndarray, np.ndarray]:
    """Reduce an image to `long_side`, unless a bilinear warp can do that without aliasing."""
    if long_side >= _MIN_WARP_SCALE * max(image.shape):
        return image, boxes
    size_wh = scale_size((image.shape[1], image.shape[0]), long_side / max(image.shape))
    return resize_image(image, size_wh), boxes * np.tile(np.divide(size_wh, image.shape[1::-1]), 2)


def transform_boxes(
    boxes_xyxy: np.ndarray, linear: np.ndarray, shift: np.ndarray, size_wh: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Apply an affine map to (N, 4) boxes, and clip them to a view of `size_wh`.

    Objects rarely fill the corners of their boxes, so each box is mapped as an octagon.

    Returns:
        The (N, 4) boxes in the view, and an (N,) mask of those that are visible enough to keep.
    """
    left, top, right, bottom = boxes_xyxy.T
    chamfer = 0.33 * np.minimum(right - left, bottom - top)
    x = [left, left + chamfer, right - chamfer, right, right, right - chamfer, left + chamfer, left]
    y = [top + chamfer, top, top, top + chamfer, bottom - chamfer, bottom, bottom, bottom - chamfer]
    outlines = shapely.polygons(np.transpose([x, y]) @ linear.T + shift)
    visible = shapely.clip_by_rect(outlines, 0, 0, *size_wh)
    # A box that is larger than the view counts as visible if it fills enough of the view.
    areas = np.minimum(shapely.area(outlines), size_wh[0] * size_wh[1] / 2)
    min_areas = np.maximum(_MIN_VISIBLE_FRACTION * areas, _MIN_AREA)
    return shapely.bounds(visible), shapely.area(visible) > min_areas
