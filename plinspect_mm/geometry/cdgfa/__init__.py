"""CDGFA (connected domain group fitting algorithm): fit one polyline per wire to a mask."""

from plinspect_mm.geometry.cdgfa.fit import WireFit, fit_wires
from plinspect_mm.geometry.cdgfa.settings import PRESETS, FitSettings

__all__ = ['PRESETS', 'FitSettings', 'WireFit', 'fit_wires']
