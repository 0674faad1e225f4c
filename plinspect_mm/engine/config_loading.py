"""Load and merge configs in either of MMEngine's styles: text or pure-Python."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from mmengine import Config, Registry, init_default_scope

from plinspect_mm.errors import UsageError


@contextmanager
def wrap_config_errors(config_path: str | PathLike[str]) -> Iterator[None]:
    """Convert any exception to a `UsageError` that names the config: a config is a program."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        message = f'Cannot use the config {config_path}: {type(error).__name__}: {error}'
        raise UsageError(message) from error


def get_default_scope(cfg: Config) -> str:
    """Return the config's registry scope. Pure-Python configs set it to None, which means mmdet."""
    return cfg.get('default_scope') or 'mmdet'


def load_config(path: str | PathLike[str]) -> Config:
    """Load a config, and make its scope the default of the registries.

    Raises:
        UsageError: The file is missing or invalid.
    """
    with wrap_config_errors(path):
        cfg = Config.fromfile(Path(path))
    init_default_scope(get_default_scope(cfg))
    return cfg


def merge_config(cfg: Config, overrides: Mapping[str, Any]) -> Config:
    """Return a copy of `cfg` with `overrides`, whose keys may be dotted, merged into it."""
    # Unlike a deep copy, this separates shared values, as in `test_dataloader = val_dataloader`.
    # Unlike `to_dict`, it does not turn the objects of a pure-Python config into strings.
    merged = Config(cfg._to_lazy_dict(), cfg_text=cfg.text, filename=cfg.filename)
    merged.merge_from_dict(copy.deepcopy(dict(overrides)))  # merging pops `_delete_` keys
    return merged


def resolve_type(component_cfg: Mapping[str, Any], registry: Registry) -> Any:
    """Return the class that the `type` of a config names or, in a pure-Python config, is."""
    component_type = component_cfg.get('type')
    return registry.get(component_type) if isinstance(component_type, str) else component_type
