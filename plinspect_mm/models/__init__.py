"""Models. Importing this package registers them in `mmdet.registry.MODELS`."""

# ruff: noqa: E402
from plinspect_mm.compat import apply_patches

apply_patches()  # before any import of mmdet

# isort: split
from plinspect_mm.models.backbones import (
    DeformableResNet,
    MultiViewBackbone,
    TimmBackbone,
    WireBackbone,
)
from plinspect_mm.models.detectors import (
    AMMDABDETR,
    AMMDINO,
    MGADETR,
    AMMConditionalDETR,
    AMMDeformableDETR,
    GuidedMGADETR,
    LSDDetector,
    MirrorAveragingDetector,
    PyramidDetector,
    SparseDETR,
    TiledDetector,
    WireDetector,
    WireTTAModel,
)
from plinspect_mm.models.heads import (
    LineStripHead,
    PartialLabelRTMDetHead,
    RescoringProtonet,
    WireContextDecoder,
    WireDecoder,
)
from plinspect_mm.models.layers import AMMEncoder
from plinspect_mm.models.necks import MVGT, BiFPN
from plinspect_mm.models.post_processors import CDGFA, Erosion

__all__ = [
    'AMMDABDETR',
    'AMMDINO',
    'CDGFA',
    'MGADETR',
    'MVGT',
    'AMMConditionalDETR',
    'AMMDeformableDETR',
    'AMMEncoder',
    'BiFPN',
    'DeformableResNet',
    'Erosion',
    'GuidedMGADETR',
    'LSDDetector',
    'LineStripHead',
    'MirrorAveragingDetector',
    'MultiViewBackbone',
    'PartialLabelRTMDetHead',
    'PyramidDetector',
    'RescoringProtonet',
    'SparseDETR',
    'TiledDetector',
    'TimmBackbone',
    'WireBackbone',
    'WireContextDecoder',
    'WireDecoder',
    'WireDetector',
    'WireTTAModel',
]
