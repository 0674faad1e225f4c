"""Layers of the detectors and necks."""

from plinspect_mm.models.layers.amm_encoder import AMMEncoder

__all__ = ['AMMEncoder']
