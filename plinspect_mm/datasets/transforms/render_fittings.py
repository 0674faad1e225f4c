"""Add rendered fittings, with their boxes, to a training image."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS
from mmdet.structures.bbox import HorizontalBoxes

from plinspect_mm.datasets.transforms.sampling import get_generator, sample_log_uniform
from plinspect_mm.synthetic.camera import jitter_color, simulate_sensor
from plinspect_mm.synthetic.fittings import FITTING_CLASSES
from plinspect_mm.synthetic.tower_scene import draw_scene, sample_tower_scene

_MIN_VISIBLE_FRACTION = 0.25
_MIN_LONG_SIDE = 7  # pixels
_MAX_OCCLUDED_FRACTION = 0.55


@TRANSFORMS.register_module()
class RenderFittings(BaseTransform):
    """Draw insulator strings with their fittings, conductors and tower over `img`.

    Real images have few long strings, rings and spacers, and their boxes loosen when rotated.
    Rendered ones have exact boxes at every angle. Boxes that the drawing hides are removed.

    Args:
        classes: The dataset's classes. Rendered objects of other classes get no box.
        probability: For an image that has all rendered classes annotated; others are unchanged.
        scale: The range of pixels per meter.
    """

    def __init__(
        self, classes: Sequence[str], probability: float = 0.35, scale: Sequence[float] = (45, 150)
    ) -> None:
        self.labels = {name: label for label, name in enumerate(classes) if name in FITTING_CLASSES}
        self.probability, self.scale = probability, scale

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        rng, labels = get_generator(results), set(self.labels.values())
        is_annotated = labels <= set(results.get('annotated_labels', labels))
        if not is_annotated or rng.random() >= self.probability:
            return results
        image = results['img'].copy()
        size_wh = image.shape[1], image.shape[0]
        scene = sample_tower_scene(
            size_wh, sample_log_uniform(self.scale[0], self.scale[1], rng), rng
        )
        alpha = draw_scene(image, scene, rng)

        boxes = results['gt_bboxes'].numpy()
        is_kept = np.array(
            [_compute_mean_alpha(alpha, box) < _MAX_OCCLUDED_FRACTION for box in boxes], bool
        )
        objects = [(self.labels[name], box) for name, box in scene.objects if name in self.labels]
        full_boxes = np.reshape([box for _, box in objects], (-1, 4))
        new_boxes = full_boxes.clip(0, size_wh * 2)
        sizes_wh, full_sizes_wh = (xyxy[:, 2:] - xyxy[:, :2] for xyxy in (new_boxes, full_boxes))
        is_visible = sizes_wh.prod(1) > _MIN_VISIBLE_FRACTION * full_sizes_wh.prod(1)
        is_visible &= sizes_wh.max(1) > _MIN_LONG_SIDE
        new_labels = np.array([label for label, _ in objects], np.int64)[is_visible]
        return results | {
            'img': simulate_sensor(jitter_color(image, rng, 0.7), 1.0, rng),
            'gt_bboxes': HorizontalBoxes(
                np.concatenate([boxes[is_kept], new_boxes[is_visible]], dtype=np.float32)
            ),
            'gt_bboxes_labels': np.concatenate([results['gt_bboxes_labels'][is_kept], new_labels]),
            'gt_ignore_flags': np.pad(results['gt_ignore_flags'][is_kept], (0, len(new_labels))),
        }


def _compute_mean_alpha(alpha: np.ndarray, box_xyxy: np.ndarray) -> float:
    left, top, right, bottom = box_xyxy.clip(0).astype(int)
    region = alpha[top : bottom + 1, left : right + 1]
    return float(region.sum() / (255 * max(region.size, 1)))
