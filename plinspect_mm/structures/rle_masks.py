"""Run-length encoded masks that MMDetection's tools accept in `pred_instances.masks`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from plinspect_mm.structures import rle


class RleMask(dict):
    """A COCO RLE dict, as `CocoMetric` expects, that decodes itself if indexed like an array."""

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key) if isinstance(key, str) else rle.decode(self)[key]


class RleMasks:
    """The encoded instance masks of one image.

    Args:
        masks: N full-image RLE masks.
        size_wh: The image size.
    """

    def __init__(self, masks: Iterable[rle.Rle], size_wh: tuple[int, int]) -> None:
        self.masks = [RleMask(mask) for mask in masks]
        self.size_wh = size_wh

    def __len__(self) -> int:
        return len(self.masks)

    def __iter__(self) -> Iterator[RleMask]:
        return iter(self.masks)

    def __getitem__(self, index: int | slice) -> RleMask | Self:
        if isinstance(index, slice):
            return type(self)(self.masks[index], self.size_wh)
        return self.masks[index]

    def to_ndarray(self) -> np.ndarray:
        """Decode to an (N, H, W) boolean array, which takes 8 MB per instance at 4K."""
        dense = np.empty((len(self), *self.size_wh[::-1]), bool)
        for dense_mask, mask in zip(dense, self.masks, strict=True):
            dense_mask[:] = rle.decode(mask)
        return dense

    @classmethod
    def cat(cls, mask_lists: Sequence[Self]) -> Self:
        """Concatenate mask lists. `InstanceData` calls this to index and concatenate instances."""
        return cls((mask for masks in mask_lists for mask in masks), mask_lists[0].size_wh)

    def astype(self, dtype: DTypeLike) -> np.ndarray:
        """Decode to an (N, H, W) array of `dtype`. MMDetection's visualizer calls this."""
        return self.to_ndarray().astype(dtype, copy=False)

    def numpy(self) -> Self:
        """Return `self`, still encoded. `tools/test.py --out` calls this and then iterates."""
        return self
