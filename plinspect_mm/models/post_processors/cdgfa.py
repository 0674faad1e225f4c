"""CDGFA as a post-processor of predictions."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData, PixelData

from plinspect_mm.geometry.cdgfa import FitSettings, fit_wires
from plinspect_mm.structures import rle
from plinspect_mm.structures.power_line import PowerLine
from plinspect_mm.structures.rle_masks import RleMasks
from plinspect_mm.structures.wire_maps import get_wire_scores


@MODELS.register_module()
class CDGFA:
    """A post-processor that fits lines to a prediction's wire pixels.

    It sets `pred_lines`, a list of `PowerLine`, and the (1, H, W) `pred_wire_map.mask`. For a dense
    model it also stores the lines in `pred_instances`, since MMDetection's visualizer and
    `DetInferencer` show only instances.

    Args:
        preset: The base settings: 'default' or 'paper'.
        wire_labels: The class indices of the instances that are wires, or None for all classes.
        **overrides: Fields of `FitSettings` that replace the preset's.
    """

    def __init__(
        self, preset: str = 'default', wire_labels: Sequence[int] | None = None, **overrides: Any
    ) -> None:
        self.settings = FitSettings.from_preset(preset, **overrides)
        self.wire_labels = wire_labels

    def __call__(self, sample: DetDataSample) -> DetDataSample:
        if 'network_wire_scores' in sample:
            scores = sample.network_wire_scores[0].float().cpu().numpy()
            height, width = sample.pred_wire_map.shape
        else:
            scores = get_wire_scores(sample, self.settings.threshold, self.wire_labels)
            height, width = scores.shape
        fit = fit_wires(
            scores,
            output_wh=(width, height),
            verify=sample.get('line_verifier'),
            **asdict(self.settings),
        )
        sample.pred_lines = fit.lines
        if 'pred_wire_map' not in sample:
            sample.pred_wire_map = PixelData()
        if 'scores' in sample.pred_wire_map:
            sample.pred_instances = _convert_to_instances(fit.lines, (width, height))
        sample.pred_wire_map.mask = torch.from_numpy(fit.mask)[None]
        return sample


def _convert_to_instances(lines: list[PowerLine], size_wh: tuple[int, int]) -> InstanceData:
    outlines = [line.compute_outline() for line in lines]
    boxes = np.reshape([(*xy.min(0), *xy.max(0)) for xy in outlines], (-1, 4))
    return InstanceData(
        bboxes=torch.tensor(boxes.clip(0, size_wh * 2), dtype=torch.float32),
        scores=torch.tensor([line.score for line in lines], dtype=torch.float32),
        labels=torch.zeros(len(lines), dtype=torch.long),
        masks=RleMasks((rle.encode_polygon(xy, size_wh) for xy in outlines), size_wh),
    )
