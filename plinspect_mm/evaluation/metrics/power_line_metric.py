"""The power line scores as an MMEngine metric."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmdet.registry import METRICS
from mmdet.structures.mask import PolygonMasks
from mmengine.evaluator import BaseMetric

from plinspect_mm.evaluation.functional.cables import Cables, find_mask_pixels, rasterize_cables
from plinspect_mm.evaluation.functional.error_drawing import draw_wire_errors
from plinspect_mm.evaluation.functional.wire_counts import (
    WIRE_PREFIX,
    WireCounts,
    count_wires,
    summarize_wire_counts,
)
from plinspect_mm.structures.wire_maps import get_wire_scores, select_wire_labels


@METRICS.register_module()
class PowerLineMetric(BaseMetric):
    """Scores a predicted wire mask and, if CDGFA has fitted them, the lines.

    The mask is the post-processor's or, without one, the model's own. The ground truth is the
    masks of `gt_instances` and of `ignored_instances`: CVAT flags every brush mask as a crowd.

    Args:
        score_thr: A pixel or instance with a higher score is wire. CDGFA has its own threshold.
        tolerance: The distance in pixels within which center lines match.
        wire_labels: The indices of the classes that are wires; all, if None.
    """

    default_prefix = WIRE_PREFIX

    def __init__(
        self,
        score_thr: float = 0.5,
        tolerance: float = 4.0,
        wire_labels: Sequence[int] | None = None,
        collect_device: str = 'cpu',
        prefix: str | None = None,
    ) -> None:
        super().__init__(collect_device, prefix)
        self.score_thr, self.tolerance, self.wire_labels = score_thr, tolerance, wire_labels

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            mask, cables = self._get_predicted_mask(sample), self.get_cables(sample)
            self.results.append(count_wires(mask, sample.get('pred_lines'), cables, self.tolerance))

    def compute_metrics(self, results: list[WireCounts]) -> dict[str, float]:
        return summarize_wire_counts(results)

    def draw_errors(self, image: np.ndarray, sample: dict[str, Any]) -> np.ndarray:
        """Return the BGR image of a sample with the pixels that this metric compares."""
        return draw_wire_errors(
            image, self._get_predicted_mask(sample), self.get_cables(sample).mask
        )

    def get_cables(self, sample: dict[str, Any]) -> Cables:
        """Return the ground-truth wires of a sample."""
        if 'masks' not in sample.get('gt_instances', {}):
            raise ValueError('The test pipeline needs LoadAnnotations(with_mask=True)')
        height, width = sample['ori_shape'][:2]
        polygons: list[list[np.ndarray]] = []
        pixels_xy: list[np.ndarray] = []
        for instances in (sample['gt_instances'], sample.get('ignored_instances', {})):
            if 'masks' not in instances:
                continue
            is_wire = select_wire_labels(instances['labels'], self.wire_labels)
            masks = instances['masks'][np.flatnonzero(is_wire)]
            if (masks.height, masks.width) != (height, width):
                raise ValueError(
                    f'Expected masks of {width}×{height} px, got {masks.width}×{masks.height}: '
                    'put LoadAnnotations after the resize in the test pipeline'
                )
            if isinstance(masks, PolygonMasks):
                polygons += masks.masks
            else:
                pixels_xy += map(find_mask_pixels, masks.masks)
        return rasterize_cables((width, height), polygons, pixels_xy)

    def _get_predicted_mask(self, sample: dict[str, Any]) -> np.ndarray:
        if 'mask' in sample.get('pred_wire_map', ()):
            return sample['pred_wire_map']['mask'][0].cpu().numpy()
        return get_wire_scores(sample, self.score_thr, self.wire_labels) > self.score_thr
