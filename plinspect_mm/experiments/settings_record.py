"""`settings.json`, which keeps runs with different configs out of one output directory."""

import inspect
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.dist import is_main_process
from mmengine.runner import Runner

from plinspect_mm.errors import UsageError
from plinspect_mm.paths import CONFIG_DIR
from plinspect_mm.utils.atomic_write import write_atomically
from plinspect_mm.version import __version__

SETTINGS_NAME = 'settings.json'
_VERSION_KEY = 'plinspect_mm_version'  # absent from the records of version 0.1.0
# The other top-level keys are a config's own variables, which may be copies of shipped values.
_EFFECTIVE_KEYS = {*inspect.signature(Runner).parameters, 'search', 'tuned_weights'}
_MISSING = object()
_MAX_REPORTED_KEYS = 5


def write_json(path: Path, content: Any) -> None:
    """Write `content` atomically, on the main rank only."""
    if is_main_process():
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(json.dumps(content, indent=1), 'utf-8')


def claim_directory(directory: Path, cfg: Config) -> None:
    """Record `cfg` as the config of the runs in `directory`.

    If another version of the package wrote the record, values that `cfg` inherits from shipped
    configs may differ from it, with a notice.

    Raises:
        UsageError: The directory has the record of another config.
    """
    record_path = directory / SETTINGS_NAME
    settings = _convert_to_json(cfg)
    if record_path.exists():
        recorded = json.loads(record_path.read_bytes())
        is_other_version = recorded.pop(_VERSION_KEY, None) != __version__
        old, new = dict(_flatten(recorded)), dict(_flatten(settings))
        changed_keys = [k for k in new | old if new.get(k, _MISSING) != old.get(k, _MISSING)]
        conflicts = changed_keys
        if is_other_version:
            shipped = _load_shipped_values(cfg)
            conflicts = [
                key
                for key in changed_keys
                if key.partition('.')[0] in _EFFECTIVE_KEYS
                and new.get(key, _MISSING) != shipped.get(key, _MISSING)
            ]
        if conflicts:
            raise UsageError(
                f'{directory} holds runs with other settings ({_format_keys(conflicts)}). '
                'Delete it, or change --out'
            )
        if changed_keys := [key for key in changed_keys if not key.endswith('_scope_')]:
            print(
                f'{directory}: its earlier runs used another version of the shipped configs '
                f'({_format_keys(changed_keys)})',
                file=sys.stderr,
            )
    write_json(record_path, settings | {_VERSION_KEY: __version__})


def _convert_to_json(cfg: Config) -> dict[str, Any]:
    return json.loads(json.dumps(cfg.to_dict(), default=repr))


def _flatten(node: Any, key: str = '') -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and the value of each scalar or empty container."""
    if isinstance(node, dict | list) and node:
        for name, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _flatten(child, f'{key}.{name}' if key else str(name))
    else:
        yield key, node


def _load_shipped_values(cfg: Config) -> dict[str, Any]:
    """Return the flattened values of the shipped configs that `cfg` is or inherits from."""
    # `cfg.text` has the path and the source of each file of the inheritance chain, bases first.
    paths = [Path(line) for line in cfg.text.splitlines() if line.endswith('.py')]
    values: dict[str, Any] = {}
    for path in paths:
        if path.is_absolute() and path.resolve().is_relative_to(CONFIG_DIR.resolve()):
            settings = _convert_to_json(Config.fromfile(path))
            values = {k: v for k, v in values.items() if k.partition('.')[0] not in settings}
            values.update(_flatten(settings))
    return values


def _format_keys(keys: list[str]) -> str:
    suffix = ', ...' if len(keys) > _MAX_REPORTED_KEYS else ''
    return ', '.join(keys[:_MAX_REPORTED_KEYS]) + suffix
