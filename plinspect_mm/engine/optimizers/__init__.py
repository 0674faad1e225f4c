"""Registered optimizers."""

from plinspect_mm.engine.optimizers.muon import build_muon

__all__ = ['build_muon']
