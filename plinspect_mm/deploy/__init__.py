"""ONNX export. The metadata imports no torch; the wrappers and the exporter load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from plinspect_mm.deploy.metadata import (
    METADATA_KEY,
    SIZE_DIVISOR,
    OnnxMetadata,
    PadRule,
    ResizeRule,
)

if TYPE_CHECKING:
    from plinspect_mm.deploy.wrappers import (
        DenseBoxWrapper,
        DETRWrapper,
        MGADETRWrapper,
        OnnxWrapper,
        VerifiedWireWrapper,
        WireWrapper,
        YOLOXWrapper,
    )

__all__ = [
    'METADATA_KEY',
    'SIZE_DIVISOR',
    'DETRWrapper',
    'DenseBoxWrapper',
    'MGADETRWrapper',
    'OnnxMetadata',
    'OnnxWrapper',
    'PadRule',
    'ResizeRule',
    'VerifiedWireWrapper',
    'WireWrapper',
    'YOLOXWrapper',
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    return getattr(import_module(f'{__name__}.wrappers'), name)
