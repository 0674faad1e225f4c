"""The true and false lines that the wire network finds in its training images."""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely
import torch
from mmengine.structures import InstanceData

from plinspect_mm.datasets.hard_examples import TOLERANCE_KERNEL
from plinspect_mm.datasets.transforms.sampling import sample_log_uniform
from plinspect_mm.datasets.wire_image import WireImage
from plinspect_mm.geometry.cdgfa import fit_wires
from plinspect_mm.geometry.line_strips import END_COLUMNS, STRIP_SHAPE, extract_strip
from plinspect_mm.geometry.polylines import sample_polyline
from plinspect_mm.synthetic.camera import jitter_color
from plinspect_mm.synthetic.wire_strips import render_wire_strip

_MAX_LINES = 48  # per image
_POINT_COUNT = 32
_THRESHOLDS = (0.5, 0.15)  # the low one gives false lines even in images that the network has fit
_BOX_MARGIN = 24  # in pixels: a line often ends just before a clamp
_CLOSE_UP_PROBABILITY = 0.15
_PART_PROBABILITY = 0.25
_RENDERING_PROBABILITY = 0.2  # without rendered wires, the head rejects bundles and wide wires


class LineExamples:
    """The latest candidate lines of each image, in shared memory.

    Attributes:
        points_xy: (images, lines, points, 2) pixel indices at the working scale.
        labels: (images, lines): 1 for a wire, 0 for a false line, and -1 for an unused entry.
    """

    def __init__(self, image_count: int) -> None:
        self.points_xy = torch.zeros(image_count, _MAX_LINES, _POINT_COUNT, 2).share_memory_()
        self.labels = torch.full((image_count, _MAX_LINES), -1).share_memory_()

    def update(self, index: int, scores: np.ndarray, gt_mask: np.ndarray) -> None:
        """Replace the lines of image `index`, from (H, W) probabilities and its 0/1 uint8 mask."""
        points_xy = _fit_candidates(scores)
        x, y = np.rint(points_xy).astype(int).transpose(2, 0, 1)
        self._store(index, points_xy, cv2.dilate(gt_mask, TOLERANCE_KERNEL)[y, x].mean(1) >= 0.5)

    def update_from_boxes(self, index: int, scores: np.ndarray, boxes_xyxy: np.ndarray) -> None:
        """Replace the lines of image `index` with those that touch a fitting on a conductor.

        They are wires. The other lines are left out, since the image has no wire annotations.
        """
        points_xy = _fit_candidates(scores)
        boxes = shapely.multipolygons(shapely.box(*boxes_xyxy.T))
        is_wire = shapely.dwithin(shapely.linestrings(points_xy), boxes, _BOX_MARGIN)
        self._store(index, points_xy[is_wire], is_wire[is_wire])

    def sample(
        self, images: Sequence[WireImage], count: int, rng: np.random.Generator
    ) -> InstanceData:
        """Return `count` augmented `strips` and `labels`. Those are -1 until a line is known."""
        strips, labels = np.zeros((count, *STRIP_SHAPE), np.uint8), torch.full((count,), -1)
        known = np.argwhere(self.labels.numpy() >= 0)
        for row, (index, line_index) in enumerate(rng.choice(known, count) if len(known) else ()):
            if rng.random() < _RENDERING_PROBABILITY:
                strip, labels[row] = render_wire_strip(images[index].pixels, rng), 1
            else:
                points_xy = self.points_xy[index, line_index].numpy()
                strip = _extract_random_strip(images[index], points_xy, rng)
                labels[row] = self.labels[index, line_index]
            row_step, column_step = rng.choice([-1, 1], 2)
            is_inside = strip.any(2, keepdims=True)
            strips[row] = (jitter_color(strip, rng) * is_inside)[::row_step, ::column_step]
        return InstanceData(strips=torch.from_numpy(strips), labels=labels)

    def _store(self, index: int, points_xy: np.ndarray, labels: np.ndarray) -> None:
        count = min(len(labels), _MAX_LINES)
        self.labels[index] = -1
        self.points_xy[index, :count] = torch.from_numpy(points_xy[:count])
        self.labels[index, :count] = torch.from_numpy(labels[:count])


def _fit_candidates(scores: np.ndarray) -> np.ndarray:
    """Return the (lines, points, 2) lines of (H, W) probabilities, at each threshold."""
    lines = [line for t in _THRESHOLDS for line in fit_wires(scores, threshold=t).lines]
    points_xy = [sample_polyline(line.points_xy, _POINT_COUNT) for line in lines]
    return np.reshape(points_xy, (-1, _POINT_COUNT, 2))


def _extract_random_strip(
    image: WireImage, points_xy: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    is_close_up = rng.random() < _CLOSE_UP_PROBABILITY
    zoom = sample_log_uniform(1.4, 4, rng) if is_close_up else sample_log_uniform(0.65, 1.5, rng)
    max_cut = _POINT_COUNT // 2 - 2 if is_close_up or rng.random() < _PART_PROBABILITY else 2
    start, end_cut = rng.integers(max_cut, size=2)
    points_xy = points_xy[start : _POINT_COUNT - end_cut] + 0.5 + rng.normal(0, 0.5, 2)
    to_stored_scale = 1 / image.to_working_scale
    strip = extract_strip(image.pixels, points_xy * to_stored_scale - 0.5, to_stored_scale / zoom)
    if is_close_up:  # any line, true or false, then runs from border to border
        strip[:, :END_COLUMNS] = strip[:, -END_COLUMNS:] = 0
    return strip
