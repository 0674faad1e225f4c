"""Datasets and transforms. Importing this package registers them in `mmdet.registry`."""

# ruff: noqa: E402
from plinspect_mm.compat import apply_patches

apply_patches()  # before any import of mmdet

# isort: split
from plinspect_mm.datasets.coco_by_name import CocoByNameDataset
from plinspect_mm.datasets.labelme import LabelMePolygonDataset
from plinspect_mm.datasets.merged_dataset import MergedDataset
from plinspect_mm.datasets.transforms import (
    LoadUprightImage,
    PackFrame,
    RandomCameraEffects,
    RandomHistogramMatch,
    RandomView,
    RandomWireCrop,
    RenderFittings,
    RenderObjectRows,
    RenderScenery,
    RenderWires,
    ResizeToFit,
    ResizeToWireScale,
    SplitWiresIntoPieces,
)
from plinspect_mm.datasets.wire_crops import WireCropDataset

__all__ = [
    'CocoByNameDataset',
    'LabelMePolygonDataset',
    'LoadUprightImage',
    'MergedDataset',
    'PackFrame',
    'RandomCameraEffects',
    'RandomHistogramMatch',
    'RandomView',
    'RandomWireCrop',
    'RenderFittings',
    'RenderObjectRows',
    'RenderScenery',
    'RenderWires',
    'ResizeToFit',
    'ResizeToWireScale',
    'SplitWiresIntoPieces',
    'WireCropDataset',
]
