"""Checkpoint loaders that run no code from the file.

Each passes `weights_only=True`. MMEngine's rely on torch's default, which the environment variable
TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD turns off.
"""

import io
from collections.abc import Callable
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, NoReturn

import numpy as np
import torch
from mmengine.config import ConfigDict
from mmengine.fileio import get_file_backend
from mmengine.logging import HistoryBuffer
from mmengine.runner import checkpoint as upstream
from numpy._core import multiarray

from plinspect_mm.engine.detr_weights import convert_hub_detr, is_hub_detr
from plinspect_mm.errors import UsageError
from plinspect_mm.paths import PACKAGE_DIR

UNTRAINED_SCHEME = 'untrained://'
_MAX_HUB_TIMEOUT_SECONDS = 24 * 3600


def load_from_local(filename: str | Path, map_location: Any = None) -> dict[str, Any]:
    """Load a checkpoint from a local path.

    Raises:
        UnpicklingError: The file is damaged, or holds an object that is not allowed.
    """
    with Path(filename).expanduser().open('rb') as file:
        try:
            return torch.load(file, map_location, weights_only=True)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # unpickling raises many types
            raise UnpicklingError(
                f'{filename} is damaged, is no checkpoint, or holds objects that are unsafe to load'
            ) from error


def load_from_package(filename: str, map_location: Any = None) -> dict[str, Any]:
    """Load `plinspect_mm://weights/NAME.pth` from the installed package."""
    return load_from_local(PACKAGE_DIR / filename.removeprefix('plinspect_mm://'), map_location)


def load_from_hub(filename: str, map_location: Any = None) -> dict[str, torch.Tensor]:
    """Load `model.safetensors` of the Hugging Face repository `hf://OWNER/NAME`, on the CPU."""
    from huggingface_hub import constants, hf_hub_download
    from safetensors.torch import load_file

    # Mirrors often configure a timeout of years, which overflows in httpcore2.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_HUB_TIMEOUT_SECONDS)
    tensors = load_file(hf_hub_download(filename.removeprefix('hf://'), 'model.safetensors'))
    return convert_hub_detr(tensors) if is_hub_detr(tensors) else tensors


def load_from_petrel(filename: str, map_location: Any = None) -> dict[str, Any]:
    """Load an `s3://` or `petrel://` checkpoint."""
    content = get_file_backend(filename, backend_args={'backend': 'petrel'}).get(filename)
    return torch.load(io.BytesIO(content), map_location, weights_only=True)


def load_from_openmmlab(filename: str, map_location: Any = None) -> dict[str, Any]:
    """Load `open-mmlab://NAME`, which `open_mmlab.json` may map to a URL or to a local file."""
    name = filename.partition('://')[2]
    source = upstream.get_external_models()[upstream.get_deprecated_model_names().get(name, name)]
    if source.startswith(('http://', 'https://')):
        return upstream.load_from_http(source, map_location)
    return load_from_local(Path(upstream._get_mmengine_home(), source), map_location)


def load_from_untrained(filename: str, map_location: Any = None) -> dict[str, Any]:
    """Return an empty checkpoint, for a detector without weights: `test` requires a checkpoint."""
    return {}


def _reject_pavi(filename: str, map_location: Any = None) -> NoReturn:
    raise UsageError(f'pavi:// is not supported: download {filename} and pass its path')


def _get_history_statistic(owner: object, name: str) -> Callable[..., Any]:
    """Replace `getattr`, through which a pickled `HistoryBuffer` refers to its four statistics."""
    if owner is not HistoryBuffer or name not in ('min', 'max', 'mean', 'current'):
        raise ValueError(f'A checkpoint may not look up the attribute {name!r}')
    return getattr(HistoryBuffer, name)


def _allow_training_state() -> None:
    """Allow the types of MMEngine's log history. The real `getattr` would allow arbitrary code."""
    numeric_dtypes = {type(np.dtype(code)) for code in '?bBhHiIlLqQefd'}
    array_constructors = [
        (getattr(multiarray, name), f'{module}.multiarray.{name}')
        for module in ('numpy.core', 'numpy._core')  # as pickled by NumPy 1 and by NumPy 2
        for name in ('_reconstruct', 'scalar')
    ]
    torch.serialization.add_safe_globals(
        [
            (_get_history_statistic, 'builtins.getattr'),
            HistoryBuffer,
            ConfigDict,
            np.ndarray,
            np.dtype,
            *numeric_dtypes,
            *array_constructors,
        ]
    )


def register_checkpoint_loaders() -> None:
    """Register the loaders with MMEngine's `CheckpointLoader`. A prefix is a regular expression."""
    _allow_training_state()
    loaders: dict[tuple[str, ...], Callable[..., Any]] = {
        ('',): load_from_local,
        ('plinspect_mm://',): load_from_package,
        ('hf://',): load_from_hub,
        (r'(\S+\:)?s3://', r'(\S+\:)?petrel://'): load_from_petrel,
        ('open-mmlab://', 'openmmlab://'): load_from_openmmlab,
        ('pavi://',): _reject_pavi,
        (UNTRAINED_SCHEME,): load_from_untrained,
    }
    for prefixes, loader in loaders.items():
        upstream.CheckpointLoader.register_scheme(prefixes, loader, force=True)
