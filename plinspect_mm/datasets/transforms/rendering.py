"""Add rendered content to a wire crop."""

from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS

from plinspect_mm.datasets.transforms.sampling import get_generator
from plinspect_mm.synthetic.scenery import draw_ground_marks, render_sky
from plinspect_mm.synthetic.wires import draw_wire, sample_distant_wires, sample_wires

_MIN_TARGET_WIDTH = 2.2  # pixels: no annotated polygon is narrower, however thin its wire
_OUTLINE_WIDTH = 0.85  # as in `RandomWireCrop`


@TRANSFORMS.register_module()
class RenderScenery(BaseTransform):
    """Render the `scenery` that `WireCropDataset` sampled: `'sky'`, `'paint'` or None."""

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        rng, image, coverage = get_generator(results), results['img'], results['gt_seg_map']
        if results['scenery'] == 'sky':
            results['img'] = render_sky(len(image), rng)
            results['gt_seg_map'] = np.zeros_like(coverage)
        elif results['scenery'] == 'paint':
            original = image.copy()
            draw_ground_marks(image, rng)
            cv2.copyTo(original, (coverage > 0.5).view(np.uint8), image)  # wires occlude the ground
        return results


@TRANSFORMS.register_module()
class RenderWires(BaseTransform):
    """Add rendered wires to `img` and `gt_seg_map`.

    Args:
        probability: For a crop of an annotated image.
        background_probability: For a crop of a background image.
        sky_probability: For a rendered sky, which gets faint, distant wires.
    """

    def __init__(
        self,
        probability: float = 0.04,
        background_probability: float = 0.3,
        sky_probability: float = 0.85,
    ) -> None:
        self.probability, self.background_probability = probability, background_probability
        self.sky_probability = sky_probability

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        rng, image, is_sky = get_generator(results), results['img'], results['scenery'] == 'sky'
        probability = self.background_probability if results['is_background'] else self.probability
        if rng.random() >= (self.sky_probability if is_sky else probability):
            return results
        for wire in (sample_distant_wires if is_sky else sample_wires)(len(image), rng):
            margin = (max(_MIN_TARGET_WIDTH - wire.width, 0) + _OUTLINE_WIDTH) / 2
            coverage = np.clip(0.5 + margin - draw_wire(image, wire, rng), 0, 1)
            results['gt_seg_map'] = np.maximum(results['gt_seg_map'], coverage, dtype=np.float32)
        return results
