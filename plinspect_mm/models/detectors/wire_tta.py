"""Test-time augmentation of a dense wire model, for `plinspect test --tta`."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample, SampleList
from mmengine.model import BaseTTAModel

from plinspect_mm.models.detectors.tiled_detector import TiledDetector

_FLIPPED_DIMS = {None: [], 'horizontal': [2], 'vertical': [1], 'diagonal': [1, 2]}


@MODELS.register_module()
class WireTTAModel(BaseTTAModel):
    """Averages the wire maps of an image's flipped views, then post-processes the average."""

    def test_step(self, data: dict[str, Any]) -> SampleList:
        if not isinstance(self.module, TiledDetector):
            return super().test_step(data)
        views = [
            self.module.predict_tiled({'inputs': inputs, 'data_samples': samples})
            for inputs, samples in zip(data['inputs'], data['data_samples'], strict=True)
        ]
        merged = map(_merge_views, zip(*views, strict=True))
        return list(map(self.module.post_process, merged))

    def merge_preds(self, data_samples_list: list[SampleList]) -> SampleList:
        return list(map(_merge_views, data_samples_list))


def _merge_views(views: Sequence[DetDataSample]) -> DetDataSample:
    maps = [view.pred_wire_map.scores.flip(_FLIPPED_DIMS[view.flip_direction]) for view in views]
    unflipped = next(view for view in views if not view.flip)
    unflipped.pred_wire_map.scores = torch.stack(maps).mean(0)
    return unflipped
