"""Sources, predictors, post-processing and the result store. Each runtime loads on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from plinspect_mm.inference.findings_index import FindingsIndex
from plinspect_mm.inference.post_processing import PostProcessor
from plinspect_mm.inference.predictor import Predictor
from plinspect_mm.inference.predictor_selection import load_predictors
from plinspect_mm.inference.report_files import update_reports
from plinspect_mm.inference.result_store import ResultStore
from plinspect_mm.inference.summary import Summary

if TYPE_CHECKING:
    from plinspect_mm.inference.onnx_predictor import OnnxPredictor
    from plinspect_mm.inference.pytorch_predictor import PyTorchPredictor

__all__ = [
    'FindingsIndex',
    'OnnxPredictor',
    'PostProcessor',
    'Predictor',
    'PyTorchPredictor',
    'ResultStore',
    'Summary',
    'load_predictors',
    'update_reports',
]
_LAZY_MODULES = {'OnnxPredictor': 'onnx_predictor', 'PyTorchPredictor': 'pytorch_predictor'}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    return getattr(import_module(f'{__name__}.{_LAZY_MODULES[name]}'), name)
