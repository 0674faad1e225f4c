"""`plinspect doctor`: what is installed, whether it works, and how to repair it.

Only the standard library is imported at the top, since any dependency may be broken.
"""

import platform
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module, metadata
from pathlib import Path

from plinspect_mm.paths import FITTINGS_CHECKPOINT, FITTINGS_CONFIG, WIRE_CHECKPOINT, WIRE_CONFIG
from plinspect_mm.version import __version__

_PIP = f'{sys.executable} -m pip'
_REINSTALL_PACKAGE = f'{_PIP} install --force-reinstall .   (in a checkout of plinspect_mm)'
_REINSTALL_MMCV = f'{_PIP} uninstall -y mmcv mmcv-full mmcv-lite && {_PIP} install "mmcv-lite<2.2"'

# The distribution that provides each module.
_DISTRIBUTIONS = {
    'numpy': 'numpy',
    'cv2': 'opencv-python',
    'scipy': 'scipy',
    'PIL': 'pillow',
    'skimage': 'scikit-image',
    'pycocotools': 'pycocotools',
    'av': 'av',
    'simplejpeg': 'simplejpeg',
    'tifffile': 'tifffile',
    'xxhash': 'xxhash',
    'torch': 'torch',
    'torchvision': 'torchvision',
    'timm': 'timm',
    'onnxruntime': 'onnxruntime',
    'mmengine': 'mmengine',
    'mmcv': 'mmcv-lite',
    'mmdet': 'mmdet',
}


@dataclass(frozen=True)
class DoctorReport:
    """The result of `doctor`. As a string, it is the conclusion that the command prints.

    Attributes:
        checks: The text that was printed for each check, by name.
        remedy: The shell command that repairs the first failure, or None if all checks passed.
    """

    checks: dict[str, str]
    remedy: str | None

    @property
    def failed(self) -> bool:
        return self.remedy is not None

    def __str__(self) -> str:
        if self.remedy is None:
            return ''
        return f'\nTo repair it, run this and then `plinspect doctor` again:\n  {self.remedy}'


def doctor() -> DoctorReport:
    """Check the installation. Each result is printed at once, in case a later import crashes."""
    checks: dict[str, Callable[[], str]] = {
        'python': platform.python_version,
        'plinspect_mm': lambda: __version__,
        **{module: partial(_get_version, module) for module in _DISTRIBUTIONS},
        'device': _describe_device,
        'ops': _check_ops,
        'wire model': partial(_check_shipped_model, WIRE_CONFIG, WIRE_CHECKPOINT),
        'fittings model': partial(_check_shipped_model, FITTINGS_CONFIG, FITTINGS_CHECKPOINT),
    }
    results, remedy = {}, None
    for name, check in checks.items():
        try:
            results[name] = check()
        except Exception as error:  # a broken library can raise anything on import
            results[name] = f'BROKEN: {type(error).__name__}: {error}'
            # Later failures usually follow from the first.
            remedy = remedy or _get_remedy(name, str(error))
        print(f'{name:16}{results[name]}', flush=True)
    return DoctorReport(results, remedy)


def _get_version(module: str) -> str:
    version = getattr(import_module(module), '__version__', None)
    return version or metadata.version(_DISTRIBUTIONS[module])


def _describe_device() -> str:
    import torch
    from mmengine.device import get_device

    from plinspect_mm.utils.cuda import find_cuda_error

    if torch.cuda.is_available():
        if cuda_error := find_cuda_error():
            return f'cpu (a CUDA operation failed: {cuda_error})'
        return f'cuda ({torch.cuda.get_device_name()})'
    if shutil.which('nvidia-smi'):
        return "cpu (torch detects no GPU; if there is one, install torch for the driver's CUDA)"
    return get_device()


def _check_ops() -> str:
    import_module('plinspect_mm.plugin')
    import torch
    from mmcv.ops import nms

    from plinspect_mm.compat.mmcv_extension import is_fallback_installed

    device = _describe_device().partition(' ')[0]
    boxes = torch.tensor([[0.0, 0, 9, 9], [0, 0, 9, 8]], device=device)
    keep_indices = nms(boxes, boxes.new_tensor([0.5, 0.9]), 0.5)[1].tolist()
    if keep_indices != [1]:
        raise RuntimeError(f'NMS kept the indices {keep_indices}, expected [1]')
    return 'plinspect_mm, on torchvision' if is_fallback_installed() else 'compiled mmcv'


def _check_shipped_model(config: Path, checkpoint: Path) -> str:
    for path in (config, checkpoint.with_suffix('.onnx')):
        path.stat()
    return f'{checkpoint.name}, {checkpoint.stat().st_size / 1e6:.1f} MB'


def _get_remedy(check_name: str, message: str) -> str:
    if any(library in message for library in ('libGL', 'libglib', 'libxcb')):
        return f'{_PIP} install --no-deps --force-reinstall opencv-python-headless'
    if check_name == 'mmcv' or 'mmcv' in message.lower():
        return _REINSTALL_MMCV
    if check_name.startswith('torch') or 'torchvision' in message:
        return f'{_PIP} install --force-reinstall torch torchvision'
    if check_name in _DISTRIBUTIONS:
        return f'{_PIP} install --force-reinstall {_DISTRIBUTIONS[check_name]}'
    return _REINSTALL_PACKAGE
