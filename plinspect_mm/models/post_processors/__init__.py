"""Registered post-processors, for `TiledDetector`'s `post_processor` argument."""

from plinspect_mm.models.post_processors.cdgfa import CDGFA
from plinspect_mm.models.post_processors.erosion import Erosion

__all__ = ['CDGFA', 'Erosion']
