"""Registered backbones."""

from plinspect_mm.models.backbones.deformable_resnet import DeformableResNet
from plinspect_mm.models.backbones.multi_view_backbone import MultiViewBackbone
from plinspect_mm.models.backbones.timm_backbone import TimmBackbone
from plinspect_mm.models.backbones.wire_backbone import WireBackbone

__all__ = [
    'DeformableResNet',
    'MultiViewBackbone',
    'TimmBackbone',
    'WireBackbone',
]
