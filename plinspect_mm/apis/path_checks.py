"""Checks of path arguments, made before the slow import of torch."""

from os import fspath
from pathlib import Path

from plinspect_mm.errors import UsageError
from plinspect_mm.paths import AnyPath


def check_config_path(config: AnyPath) -> Path:
    """Return `config` as a `Path`, or raise `UsageError` if it is not a file."""
    path = Path(config).expanduser()
    if not path.is_file():
        raise UsageError(f'Cannot read the config {path}: no such file')
    return path


def check_checkpoint_path(checkpoint: AnyPath) -> str:
    """Return `checkpoint` as a string, or raise `UsageError` if it is neither a URI nor a file."""
    if '://' in fspath(checkpoint):
        return fspath(checkpoint)
    path = Path(checkpoint).expanduser()
    if not path.is_file():
        raise UsageError(f'Cannot read the checkpoint {path}: no such file')
    return str(path)
