"""Find the file that names the classes of YOLO labels or masks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from plinspect_mm.annotations.diagnostics import AnnotationError, Diagnostics
from plinspect_mm.annotations.formats.yolo_dataset import DEFAULT_STEMS, YoloDataset, read_dataset
from plinspect_mm.annotations.index import AnnotationIndex
from plinspect_mm.annotations.mask_io import encode_color
from plinspect_mm.annotations.parsing import read_lines
from plinspect_mm.errors import UsageError

_LABEL_MAP = 'labelmap.txt'
_LIST_NAMES = ('classes.txt', 'class_names.txt', _LABEL_MAP)  # and any `*.names`


@dataclass(frozen=True)
class ClassList:
    """Class names by index and, from a `labelmap.txt`, by `mask_io.encode_color` code."""

    path: Path
    by_index: dict[int, str]
    by_color: dict[int, str] = field(default_factory=dict)
    dataset: YoloDataset | None = None


def is_class_list(path: Path) -> bool:
    return path.name.lower() in _LIST_NAMES or path.suffix == '.names'


class ClassListFinder:
    """Selects the class list that applies to each annotation file.

    The dataset file that the user named applies to all. Otherwise it is the list in the nearest
    enclosing directory and, within one directory, a dataset file that lists the image.
    """

    def __init__(
        self, index: AnnotationIndex, datasets: Sequence[YoloDataset], diagnostics: Diagnostics
    ) -> None:
        self._index, self._diagnostics = index, diagnostics
        self._lists = [
            ClassList(x.path, x.class_names, dataset=x) for x in datasets if x.class_names
        ]
        if not any(each.path == index.source for each in self._lists):
            paths = sorted(filter(is_class_list, {*index.files, *index.root.iterdir()}))
            self._lists += [each for each in map(_read_class_list, paths) if each.by_index]
        self._cache: dict[tuple[Path, Path], ClassList | None] = {}

    def find_class_list(self, annotation_path: Path, image_path: Path) -> ClassList | None:
        """Return None if there is none.

        Raises:
            UsageError: If lists with different names apply equally.
        """
        key = annotation_path.parent, image_path.parent
        if key not in self._cache:
            self._cache[key] = self._select_class_list(annotation_path, image_path)
        return self._cache[key]

    def _select_class_list(self, annotation_path: Path, image_path: Path) -> ClassList | None:
        def rank_class_list(candidate: ClassList) -> tuple[int, bool, bool, bool]:
            directory, dataset = candidate.path.parent, candidate.dataset
            lists_image = bool(dataset and dataset.lists_image(image_path))
            depth = len(self._index.root.parts) if lists_image else 0
            if annotation_path.is_relative_to(directory) or image_path.is_relative_to(directory):
                depth = len(directory.parts)
            return depth, lists_image, candidate.path.stem in DEFAULT_STEMS, not dataset

        candidates = self._lists or self._find_outer_datasets(image_path)
        if not candidates:
            return None
        best, *others = sorted(candidates, key=rank_class_list, reverse=True)
        directory = self._index.get_name(annotation_path.parent) or '.'
        for other in others:
            if other.by_index == best.by_index:
                continue
            if rank_class_list(other) == rank_class_list(best):
                raise UsageError(
                    f'{best.path} and {other.path} give different class names for {directory}: '
                    'pass the dataset file as LABELS, or remove one of them'
                )
            if rank_class_list(other)[0]:
                names = map(self._index.get_name, (best.path, other.path))
                self._diagnostics.add_notice(
                    directory, 'class names are from {}, and not from {}'.format(*names)
                )
        if not rank_class_list(best)[0] and best.path != self._index.source:
            message = f'has no class list: used {self._index.get_name(best.path)}'
            self._diagnostics.add_notice(directory, message)
        return best

    def _find_outer_datasets(self, image_path: Path) -> list[ClassList]:
        """Return the dataset files above the root that list the image, as for `dataset/train`."""
        paths = [
            x for directory in self._index.root.parents[:2] for x in directory.glob('data*.y*ml')
        ]
        return [
            ClassList(dataset.path, dataset.class_names, dataset=dataset)
            for dataset in map(read_dataset, paths)
            if dataset and dataset.class_names and dataset.lists_image(image_path)
        ]


def _read_class_list(path: Path) -> ClassList:
    try:
        lines = list(filter(None, read_lines(path)))
        if path.name.lower() != _LABEL_MAP:
            return ClassList(path, dict(enumerate(lines)))
        # CVAT's rows are `name:red,green,blue:parts:actions`.
        rows = [[*line.split(':'), ''] for line in lines if not line.startswith('#')]
        by_color = {_parse_color(color): name.strip() for name, color, *_ in rows if color.strip()}
        return ClassList(path, {index: row[0].strip() for index, row in enumerate(rows)}, by_color)
    except AnnotationError as error:
        raise UsageError(f'{path}: {error}') from error


def _parse_color(text: str) -> int:
    channels = [channel.strip() for channel in text.split(',')]
    if len(channels) != 3 or not all(x.isdecimal() and int(x) < 256 for x in channels):
        raise AnnotationError(f'expected a color such as 250,50,83, got {text!r}')
    return int(encode_color(np.array(list(map(int, channels)))))
