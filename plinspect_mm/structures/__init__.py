"""Typed results: lines, detections and RLE masks. Imports no torch."""

from plinspect_mm.structures.findings import Finding, ImageFindings
from plinspect_mm.structures.power_line import PowerLine
from plinspect_mm.structures.prediction import Detection, Prediction
from plinspect_mm.structures.rle_masks import RleMask, RleMasks

__all__ = [
    'Detection',
    'Finding',
    'ImageFindings',
    'PowerLine',
    'Prediction',
    'RleMask',
    'RleMasks',
]
