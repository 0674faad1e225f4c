"""Add rendered negatives that resemble insulator strings to a training image."""

from typing import Any

import shapely
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS

from plinspect_mm.datasets.transforms.sampling import get_generator
from plinspect_mm.synthetic.object_rows import draw_object_rows


@TRANSFORMS.register_module()
class RenderObjectRows(BaseTransform):
    """Draw rows of cars, goods or trees on `img`, outside `gt_bboxes`.

    In tower images, insulators are almost the only repeating pattern, so a detector that sees no
    other takes every such pattern for one.

    Args:
        probability: That an image gets rows.
    """

    def __init__(self, probability: float = 0.3) -> None:
        self.probability = probability

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        rng = get_generator(results)
        if rng.random() >= self.probability:
            return results
        image = results['img'].copy()
        boxes = shapely.union_all(shapely.box(*results['gt_bboxes'].numpy().T))
        for _ in range(rng.integers(1, 3)):
            draw_object_rows(image, rng, boxes)
        return results | {'img': image}
