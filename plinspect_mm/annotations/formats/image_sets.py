"""Read the split lists in Pascal VOC's `ImageSets` directory."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from plinspect_mm.annotations.annotated_image import AnnotatedImage
from plinspect_mm.annotations.diagnostics import AnnotationError
from plinspect_mm.annotations.index import AnnotationIndex
from plinspect_mm.annotations.parsing import read_lines
from plinspect_mm.annotations.split_names import find_split_names
from plinspect_mm.errors import UsageError
from plinspect_mm.utils.file_search import IMAGE_SUFFIXES

_SPLIT_PRECEDENCE = ('val', 'test', 'train')  # an image that is listed twice is not trained on


def apply_image_sets(
    images: Iterable[AnnotatedImage], index: AnnotationIndex, task: str
) -> list[AnnotatedImage]:
    """Set the split of each image that is listed in `ImageSets/<task>`, or else in `ImageSets`."""
    directories = {path.parent for path in index.select_files('.txt')}
    directories |= {index.root / 'ImageSets', index.root / 'ImageSets' / task}
    splits: dict[tuple[Path, str], str] = {}  # by dataset directory and image name
    for image_sets in {
        x for path in directories for x in (path, path.parent) if x.name == 'ImageSets'
    }:
        for directory in (image_sets / task, image_sets, image_sets / 'Main'):
            if listed := _read_lists(directory):
                splits |= {(image_sets.parent, name): split for name, split in listed.items()}
                break

    def get_split(image: AnnotatedImage) -> str | None:
        annotation_path = index.root / (image.annotation_file or '')
        for path in (annotation_path, image.path):
            for directory in path.parents[1:]:
                name = '/'.join(path.with_suffix('').relative_to(directory).parts[1:])
                if split := splits.get((directory, name)) or splits.get((directory, path.stem)):
                    return split
        return image.split

    return [replace(image, split=get_split(image)) if splits else image for image in images]


def _read_lists(directory: Path) -> dict[str, str]:
    """Return the split of each listed name. Per-class lists such as `pole_val.txt` are skipped."""
    names: dict[str, set[str]] = {split: set() for split in _SPLIT_PRECEDENCE}
    for path in directory.glob('*.txt'):
        if split := find_split_names([path.stem]).get(path.stem):
            try:
                names[split] |= set(map(_remove_image_suffix, filter(None, read_lines(path))))
            except AnnotationError as error:
                raise UsageError(f'{path}: {error}') from error
    return {name: split for split in reversed(_SPLIT_PRECEDENCE) for name in names[split]}


def _remove_image_suffix(line: str) -> str:
    path = PureWindowsPath(line)
    return path.stem if path.suffix.lower() in IMAGE_SUFFIXES else path.as_posix()
