"""Registered transforms."""

from plinspect_mm.datasets.transforms.formatting import PackFrame
from plinspect_mm.datasets.transforms.loading import LoadUprightImage
from plinspect_mm.datasets.transforms.photometric import RandomCameraEffects, RandomHistogramMatch
from plinspect_mm.datasets.transforms.random_view import RandomView
from plinspect_mm.datasets.transforms.render_fittings import RenderFittings
from plinspect_mm.datasets.transforms.render_object_rows import RenderObjectRows
from plinspect_mm.datasets.transforms.rendering import RenderScenery, RenderWires
from plinspect_mm.datasets.transforms.resizing import ResizeToFit, ResizeToWireScale
from plinspect_mm.datasets.transforms.wire_crop import RandomWireCrop
from plinspect_mm.datasets.transforms.wire_pieces import SplitWiresIntoPieces

__all__ = [
    'LoadUprightImage',
    'PackFrame',
    'RandomCameraEffects',
    'RandomHistogramMatch',
    'RandomView',
    'RandomWireCrop',
    'RenderFittings',
    'RenderObjectRows',
    'RenderScenery',
    'RenderWires',
    'ResizeToFit',
    'ResizeToWireScale',
    'SplitWiresIntoPieces',
]
