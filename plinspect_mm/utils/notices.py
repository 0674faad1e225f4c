"""Messages for the user."""

import sys
from pathlib import Path

from tqdm import tqdm


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun`, such as '1 image' or '2 images'."""
    return f'{count} {noun}{"" if count == 1 else "s"}'


def print_notice(path: Path, message: str) -> None:
    """Print a message about `path` to standard error, without corrupting a progress bar."""
    tqdm.write(f'{path}: {message}', file=sys.stderr)
