"""The `search.space` of a config: the keys to vary, and their distributions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from plinspect_mm.engine import merge_config
from plinspect_mm.errors import UsageError


def _split_key(key: str) -> list[str | int]:
    """Split a dotted key. A numeric segment is a list index."""
    return [int(segment) if segment.isdigit() else segment for segment in key.split('.')]


def _merge_choice(choice: Any, current: Any) -> Any:
    """Merge a dict into the config's value, as a child config would. Other choices replace it."""
    cfg = Config({'value': current} if isinstance(current, dict) else {})
    return merge_config(cfg, {'value': choice}).to_dict()['value']


class SearchSpace:
    """Optuna distributions for config keys.

    Args:
        ranges: For each dotted key, a list of choices, or `dict(low=, high=)` with an optional
            `log` or `step`. Integer bounds sample integers.

    Attributes:
        initial_params: The config's own values, for the keys where they are in range.
    """

    def __init__(self, ranges: Mapping[str, Any], cfg: Config) -> None:
        self._choices: dict[str, dict[str, Any]] = {}
        self.distributions: dict[str, BaseDistribution] = {}
        self.initial_params: dict[str, Any] = {}
        for key, values in ranges.items():
            try:
                self._add_key(key, values, cfg.to_dict())
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                raise UsageError(f'Cannot search {key!r}: {error!r}') from error

    def _add_key(self, key: str, values: Any, parent: Any) -> None:
        *parent_segments, name = _split_key(key)
        for segment in parent_segments:
            parent = parent[segment]
        current = parent[name] if isinstance(name, int) else parent.get(name)
        if isinstance(values, Mapping):
            is_integer = isinstance(values['low'], int) and isinstance(values['high'], int)
            distribution_class = IntDistribution if is_integer else FloatDistribution
            self.distributions[key] = distribution_class(**values)
            if current is not None and values['low'] <= current <= values['high']:
                self.initial_params[key] = current
        else:  # as strings, since Optuna cannot store tuples or dicts
            self._choices[key] = {repr(value): _merge_choice(value, current) for value in values}
            self.distributions[key] = CategoricalDistribution(list(map(repr, values)))
            if current in values:
                self.initial_params[key] = repr(values[values.index(current)])

    def decode_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Return a trial's parameters as config values."""
        return {
            key: self._choices[key][value] if key in self._choices else value
            for key, value in params.items()
        }


def apply_overrides(cfg: Config, overrides: Mapping[str, Any]) -> Config:
    """Return a copy of `cfg` with each dotted key assigned, as in `format_child_config`."""
    values = cfg._to_lazy_dict()
    for key, value in overrides.items():
        *parent_segments, name = _split_key(key)
        parent = values
        for segment in parent_segments:
            parent = parent[segment]
        parent[name] = value
    return Config(values, cfg_text=cfg.text, filename=cfg.filename)


def format_child_config(base_path: Path, overrides: Mapping[str, Any]) -> str:
    """Return the source of a config that is the one at `base_path` with `overrides` assigned."""
    if Config._is_lazy_import(str(base_path)):  # it cannot be inherited by path
        return apply_overrides(Config.fromfile(base_path), overrides).pretty_text
    # Assignments, since a dict in a child config cannot address an item of a base's list.
    assignments = [
        f'_base_{"".join(f"[{segment!r}]" for segment in _split_key(key))} = {value!r}'
        for key, value in overrides.items()
    ]
    return '\n'.join([f'_base_ = {base_path.as_posix()!r}', '', *assignments, ''])
