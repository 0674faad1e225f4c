"""Pack a large image for `TiledDetector`."""

from typing import Any

import numpy as np
import torch
from mmdet.datasets.transforms import PackDetInputs
from mmdet.registry import TRANSFORMS


@TRANSFORMS.register_module()
class PackFrame(PackDetInputs):
    """`PackDetInputs` that returns a (C, H, W) view of `img` instead of a contiguous copy."""

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        packed = super().transform({key: results[key] for key in results.keys() - {'img'}})
        image = np.ascontiguousarray(np.atleast_3d(results['img']))
        return packed | {'inputs': torch.from_numpy(image).permute(2, 0, 1)}
