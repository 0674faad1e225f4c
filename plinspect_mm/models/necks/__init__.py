"""Registered necks. A list of necks in a config runs in sequence."""

from plinspect_mm.models.necks.bifpn import BiFPN
from plinspect_mm.models.necks.mvgt import MVGT

__all__ = ['MVGT', 'BiFPN']
