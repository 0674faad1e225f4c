"""Registered detectors and test-time augmentation models."""

from plinspect_mm.models.detectors.amm_detectors import (
    AMMDABDETR,
    AMMDINO,
    AMMConditionalDETR,
    AMMDeformableDETR,
)
from plinspect_mm.models.detectors.guided_mga_detr import GuidedMGADETR
from plinspect_mm.models.detectors.lsd_detector import LSDDetector
from plinspect_mm.models.detectors.mga_detr import MGADETR
from plinspect_mm.models.detectors.mirror_averaging import MirrorAveragingDetector
from plinspect_mm.models.detectors.pyramid_detector import PyramidDetector
from plinspect_mm.models.detectors.sparse_detr import SparseDETR
from plinspect_mm.models.detectors.tiled_detector import TiledDetector
from plinspect_mm.models.detectors.wire_detector import WireDetector
from plinspect_mm.models.detectors.wire_tta import WireTTAModel

__all__ = [
    'AMMDABDETR',
    'AMMDINO',
    'MGADETR',
    'AMMConditionalDETR',
    'AMMDeformableDETR',
    'GuidedMGADETR',
    'LSDDetector',
    'MirrorAveragingDetector',
    'PyramidDetector',
    'SparseDETR',
    'TiledDetector',
    'WireDetector',
    'WireTTAModel',
]
