"""Read annotation files and their fields. Invalid content raises `AnnotationError`."""

import json
import math
import reprlib
from pathlib import Path
from typing import Any

from plinspect_mm.annotations.diagnostics import AnnotationError
from plinspect_mm.errors import UsageError

MAX_FILE_MEGABYTES = 600


def read_bytes(path: Path) -> bytes:
    """Return the file's content. A file over the size limit raises `UsageError`."""
    try:
        if path.stat().st_size > MAX_FILE_MEGABYTES * 10**6:
            raise UsageError(
                f'{path} is over the limit of {MAX_FILE_MEGABYTES} MB for an annotation file: '
                'split it'
            )
        return path.read_bytes()
    except OSError as error:
        raise AnnotationError(f'cannot be read: {error.strerror}') from error


def read_lines(path: Path) -> list[str]:
    """Return the stripped lines of a UTF-8 text file, empty ones included."""
    try:
        return [line.strip() for line in read_bytes(path).decode('utf-8-sig').splitlines()]
    except UnicodeDecodeError as error:
        raise AnnotationError('the encoding is not UTF-8: save the file as UTF-8') from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except UnicodeDecodeError as error:
        raise AnnotationError('the encoding is not UTF-8: save the file as UTF-8') from error
    except (json.JSONDecodeError, RecursionError) as error:
        raise AnnotationError(f'not valid JSON: {error}') from error


def mentions_json_key(path: Path, key: str) -> bool:
    """Return whether the file contains `"key"`, even if it is truncated or otherwise invalid."""
    try:
        content = read_bytes(path)
    except AnnotationError:
        return False
    return any(f'"{key}"'.encode(encoding) in content for encoding in ('utf-8', 'utf-16-le'))


def get_field(entry: Any, key: str, *types: type) -> Any:
    """Return `entry[key]`, which must be an instance of one of `types`."""
    if not isinstance(entry, dict):
        raise AnnotationError(f'expected an object with {key!r}, got {reprlib.repr(entry)}')
    if key not in entry:
        raise AnnotationError(f'{key!r} is missing')
    if not isinstance(value := entry[key], types):
        expected = ' or '.join(each.__name__ for each in types)
        raise AnnotationError(f'{key!r} must be of type {expected}, got {reprlib.repr(value)}')
    return value


def parse_number(value: Any, name: str) -> float:
    """Return a number or numeric string as a finite float. `name` is for the error message."""
    try:
        if math.isfinite(number := float(value)):
            return number
    except TypeError, ValueError, OverflowError:
        pass
    raise AnnotationError(f'{name} must be a finite number, got {reprlib.repr(value)}')


def parse_flag(value: Any, name: str) -> bool:
    """Return a flag that is absent, a boolean, a number, or a string of either."""
    if isinstance(value, str):
        value = value.strip().lower()
        value = {'true': 1, 'false': 0, 'unspecified': 0}.get(value, value)
    return bool(value and parse_number(value, name))


def parse_size(width: Any, height: Any) -> tuple[int, int] | None:
    """Return a declared image size, or None if it is absent or not positive."""
    size_wh = round(parse_number(width or 0, 'width')), round(parse_number(height or 0, 'height'))
    return size_wh if min(size_wh) > 0 else None
