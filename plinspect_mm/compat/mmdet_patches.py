"""Patches to MMDetection 3.3. Its modules can be imported only once `mmcv.ops` can."""

import copy
from typing import Any


def patch_ssd_head() -> None:
    """Define `SSDHead.loss_cls`, which prediction reads."""
    from mmdet.models.dense_heads import SSDHead

    SSDHead.loss_cls = None


def patch_test_pipeline_copy() -> None:
    """Give `inference_detector` a copy of the test pipeline.

    For an array it modifies the pipeline in the model's config, and then fails on a path.
    """
    from mmdet.apis import inference
    from mmdet.utils import get_test_pipeline_cfg

    inference.get_test_pipeline_cfg = lambda cfg: copy.deepcopy(get_test_pipeline_cfg(cfg))


def patch_inferencer_loader_lookup() -> None:
    """Let `DetInferencer` accept `LoadUprightImage` where it requires `LoadImageFromFile`."""
    from mmdet.apis import DetInferencer

    upstream_get_index = DetInferencer._get_transform_idx

    def get_transform_index(self: Any, pipeline_cfg: Any, name: Any) -> int:
        if isinstance(name, tuple) and 'LoadImageFromFile' in name:
            name = (*name, 'LoadUprightImage')
        return upstream_get_index(self, pipeline_cfg, name)

    DetInferencer._get_transform_idx = get_transform_index
