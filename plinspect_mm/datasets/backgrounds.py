"""List the images without objects that serve as negatives."""

from collections.abc import Iterable
from pathlib import Path

from plinspect_mm.utils.file_search import find_images


def find_backgrounds(directories: Iterable[str]) -> list[Path]:
    """Return the images under `directories`, each of which must contain at least one."""
    paths = []
    for directory in directories:
        if not (images := find_images(Path(directory))):
            raise FileNotFoundError(f'No background images in {directory}')
        paths += images
    return paths
