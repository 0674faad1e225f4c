"""Write a file so that a kill or a full disk leaves the previous content, never a partial file."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden temporary path, and rename it to `path` if the block does not raise.

    Parent directories are created. Concurrent writers get different temporary paths.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f'.{path.name}.{uuid.uuid4().hex}')
    try:
        yield temporary_path
        temporary_path.replace(path)
    except OSError as error:
        if error.errno:  # a failed write() has no file name
            error.filename = error.filename or str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)
