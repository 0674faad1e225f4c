"""Tell the errors that a user's input causes in a run from programming errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pickle import UnpicklingError

from plinspect_mm.engine import CheckpointMismatchError
from plinspect_mm.errors import BadImageError, UsageError


@contextmanager
def convert_user_errors() -> Iterator[None]:
    """Raise a missing file, an unusable image or a bad checkpoint as a one-line `UsageError`."""
    try:
        yield
    except (
        UsageError,
        FileNotFoundError,
        BadImageError,
        CheckpointMismatchError,
        UnpicklingError,
    ) as error:
        raise UsageError(' '.join(str(error).split())) from error
