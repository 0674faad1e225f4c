"""The image loading transform."""

from pathlib import Path
from typing import Any

import numpy as np
from mmcv.transforms import LoadImageFromFile
from mmdet.registry import TRANSFORMS

from plinspect_mm.utils.image_io import add_path_to_errors, read_image


@TRANSFORMS.register_module()
class LoadUprightImage(LoadImageFromFile):
    """A `LoadImageFromFile` that decodes local files as `plinspect run` does.

    Unlike its base class, it applies XMP orientation, rescales 10- to 14-bit and floating-point
    data, and raises `BadImageError` for a damaged file. It reads `img_path`, and sets `img` (an
    (H, W, 3) BGR array), `img_shape` and `ori_shape`.

    Args:
        to_float32: Convert the image from uint8 to float32.
        backend_args: For a remote storage backend. Its files are decoded by the base class.
    """

    def __init__(
        self, to_float32: bool = False, backend_args: dict[str, Any] | None = None
    ) -> None:
        super().__init__(to_float32=to_float32, backend_args=backend_args)

    def transform(self, results: dict[str, Any]) -> dict[str, Any] | None:
        """Load the image of one sample into `results`."""
        if self.backend_args or '://' in str(results['img_path']):
            return super().transform(results)
        with add_path_to_errors(path := Path(results['img_path'])):
            image = read_image(path)
        results['img'] = image.astype(np.float32) if self.to_float32 else image
        results['img_shape'] = results['ori_shape'] = image.shape[:2]
        return results
