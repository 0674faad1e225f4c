"""Registered metrics, over the functions of `functional`, which import without torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from plinspect_mm.evaluation.metrics import CocoByNameMetric, PowerLineMetric

__all__ = ['CocoByNameMetric', 'PowerLineMetric']


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    return getattr(import_module(f'{__name__}.metrics'), name)
