"""List the files and images under a directory."""

import os
import warnings
from pathlib import Path

IMAGE_SUFFIXES = frozenset({'.jpg', '.jpeg', '.png', '.tif', '.tiff', '.webp', '.bmp'})


def find_images(directory: Path) -> list[Path]:
    """Return the files of `find_files` that have a supported image suffix."""
    return [path for path in find_files(directory) if path.suffix.lower() in IMAGE_SUFFIXES]


def find_files(directory: Path) -> list[Path]:
    """Return the sorted files under `directory`, except hidden ones such as macOS's `._*`."""

    def warn_unreadable(error: OSError) -> None:  # such as a memory card's system directory
        warnings.warn(f'Cannot search {error.filename}: {error.strerror}', stacklevel=1)

    paths = []
    for root, children, file_names in os.walk(directory, onerror=warn_unreadable, followlinks=True):
        parent = Path(root)
        # Symbolic links are followed unless they form a cycle.
        ancestors = {path.resolve() for path in (parent, *parent.parents)}
        children[:] = [
            name
            for name in children
            if not name.startswith('.') and (parent / name).resolve() not in ancestors
        ]
        paths += [parent / name for name in file_names if not name.startswith('.')]
    return sorted(paths)
