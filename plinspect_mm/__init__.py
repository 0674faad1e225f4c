"""Power line inspection for MMDetection. Importing this package loads neither torch nor mmdet."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from plinspect_mm.apis import COMMANDS, load_command
from plinspect_mm.version import __version__

if TYPE_CHECKING:
    from plinspect_mm.apis.compare import compare as compare
    from plinspect_mm.apis.convert import convert as convert
    from plinspect_mm.apis.demo import demo as demo
    from plinspect_mm.apis.doctor import doctor as doctor
    from plinspect_mm.apis.evaluate import evaluate as evaluate
    from plinspect_mm.apis.export import export as export
    from plinspect_mm.apis.fit import fit as fit
    from plinspect_mm.apis.frames import frames as frames
    from plinspect_mm.apis.report import report as report
    from plinspect_mm.apis.review import review as review
    from plinspect_mm.apis.run import run as run
    from plinspect_mm.apis.test import test as test
    from plinspect_mm.apis.train import train as train
    from plinspect_mm.apis.tune import tune as tune
    from plinspect_mm.geometry.cdgfa import fit_wires

# ONNX Runtime sends telemetry unless this is set before it is imported. Subprocesses inherit it.
os.environ['ORT_DISABLE_TELEMETRY'] = '1'
if onnxruntime := sys.modules.get('onnxruntime'):
    onnxruntime.disable_telemetry_events()

__all__ = ['__version__', 'fit_wires', *COMMANDS]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `plinspect doctor` starts even if a dependency is broken.
    if name in COMMANDS:
        return load_command(name)
    if name == 'fit_wires':
        return import_module(f'{__name__}.geometry.cdgfa').fit_wires
    raise AttributeError(f'module {__name__!r} has no attribute {name!r}')


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
