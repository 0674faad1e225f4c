"""Registered heads."""

from plinspect_mm.models.heads.line_head import LineStripHead
from plinspect_mm.models.heads.partial_label_head import PartialLabelRTMDetHead
from plinspect_mm.models.heads.rescoring_protonet import RescoringProtonet
from plinspect_mm.models.heads.wire_decoder import WireContextDecoder, WireDecoder

__all__ = [
    'LineStripHead',
    'PartialLabelRTMDetHead',
    'RescoringProtonet',
    'WireContextDecoder',
    'WireDecoder',
]
