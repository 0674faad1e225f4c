"""Compare class names, and recognize those that denote wires, insulators and defects."""

import unicodedata
from collections.abc import Iterable

from plinspect_mm.errors import UsageError

# For a config, an ONNX file or a record that does not state its `defect_classes`.
DEFAULT_DEFECT_CLASSES = ('broken', 'pollution-flashover')
_WIRE_NAMES = {'cable', 'wire', 'conductor', 'line', 'powerline', 'power line', 'power_line'}


def normalize_class_name(name: str) -> str:
    """Return the comparison key of `name`: NFKC-normalized, stripped and case-folded."""
    return unicodedata.normalize('NFKC', name).strip().casefold()


def is_wire_name(name: str) -> bool:
    """Return whether `name`, singular or plural, denotes a wire."""
    return normalize_class_name(name).removesuffix('s') in _WIRE_NAMES


def is_insulator_name(name: str) -> bool:
    """Return whether `name` denotes an insulator, as 'glass insulator' and 'Insulators' do."""
    return 'insulator' in normalize_class_name(name)


def parse_defect_classes(value: object) -> tuple[str, ...]:
    """Return the `defect_classes` of a config: one name, several, or None for the default."""
    if value is None:
        return DEFAULT_DEFECT_CLASSES
    names = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not all(isinstance(name, str) for name in names):
        raise UsageError(f'defect_classes must be a list of class names, got {value!r}')
    return tuple(map(str, names))


def select_defect_classes(names: Iterable[str], defect_classes: Iterable[str]) -> list[str]:
    """Return those of `names` that equal one of `defect_classes` after normalization."""
    keys = set(map(normalize_class_name, defect_classes))
    return [name for name in names if normalize_class_name(name) in keys]
