"""Split an image into tiles, and stitch the predictions of the tiles."""

from plinspect_mm.geometry.tiling.stitching import InstanceStitcher, StitchedInstances
from plinspect_mm.geometry.tiling.tiler import Box, Tile, Tiler

__all__ = ['Box', 'InstanceStitcher', 'StitchedInstances', 'Tile', 'Tiler']
