"""Read YOLO labels: one text file per image, with a normalized box or polygon in each row."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from plinspect_mm.annotations import shapes
from plinspect_mm.annotations.annotated_image import AnnotatedImage, Annotation
from plinspect_mm.annotations.diagnostics import AnnotationError, Diagnostics
from plinspect_mm.annotations.formats.class_lists import ClassList, ClassListFinder, is_class_list
from plinspect_mm.annotations.formats.yolo_dataset import (
    YoloDataset,
    find_datasets,
    read_image_list,
)
from plinspect_mm.annotations.index import YAML_SUFFIXES, AnnotationIndex, require_image
from plinspect_mm.annotations.parsing import parse_number, read_bytes, read_lines
from plinspect_mm.annotations.split_names import find_split_names
from plinspect_mm.utils.file_search import IMAGE_SUFFIXES, find_images
from plinspect_mm.utils.image_header import read_upright_size

_LABEL_ROW = re.compile(rb'(\xef\xbb\xbf)?\s*\d+([ \t,;]+[-\d.]+){4}')
_MAX_OVERSHOOT = 0.5  # of the image size; validation clips a smaller one

type Row = list[str]


@dataclass(frozen=True)
class _LabelFile:
    path: Path
    image_path: Path
    size_wh: tuple[int, int]
    rows: list[Row]


def find_files(index: AnnotationIndex) -> list[Path]:
    if index.source.suffix.lower() in YAML_SUFFIXES or not index.images:
        index = _include_listed_images(index, find_datasets(index))
    return _select_label_files(index)


def read_images(index: AnnotationIndex, diagnostics: Diagnostics) -> list[AnnotatedImage]:
    datasets = find_datasets(index)
    source_index, index = index, _include_listed_images(index, datasets)
    finder = ClassListFinder(index, datasets, diagnostics)

    label_files, label_paths = [], _select_label_files(index)
    for path in label_paths:
        with diagnostics.skip_on_error(index.get_name(path)):
            declared_path = path.stem if _has_image_suffix(path.stem) else None  # `a.jpg.txt`
            image_path = require_image(index.find_image(path, declared_path))
            rows = [line.split() for line in read_lines(path)]
            label_files.append(_LabelFile(path, image_path, read_upright_size(image_path), rows))

    parser = _RowParser(row for label_file in label_files for row in label_file.rows)
    images, used_paths = [], {index.source}
    for label_file in label_files:
        class_list = finder.find_class_list(label_file.path, label_file.image_path)
        images.append(_parse_file(label_file, class_list, parser, index, diagnostics))
        used_paths |= {class_list.path} if class_list else set()
    unread_paths = set(label_paths) - {label_file.path for label_file in label_files}
    images += _find_negatives(index, images, unread_paths, diagnostics)

    datasets = [x for x in datasets if x.path in used_paths] or datasets
    for dataset in datasets:
        dataset.report_problems(index, diagnostics)
    splits = _find_splits(index, datasets, diagnostics)
    if splits and index.source.suffix.lower() in YAML_SUFFIXES:
        for path in sorted({*source_index.images, *index.images} - splits.keys()):
            message = f'skipped an image that {index.source.name} does not list'
            diagnostics.add_notice(index.get_name(path.parent) or '.', message)
        images = [image for image in images if image.path in splits]
    return [replace(image, split=splits.get(image.path, image.split)) for image in images]


def _has_image_suffix(name: str) -> bool:
    return Path(name).suffix.lower() in IMAGE_SUFFIXES


def _select_label_files(index: AnnotationIndex) -> list[Path]:
    """Return the text files that are named after an image or start with a label row."""

    def starts_with_row(path: Path) -> bool:
        try:
            return bool(_LABEL_ROW.match(read_bytes(path)))
        except AnnotationError:
            return True  # so that it is reported

    return [
        path
        for path in index.select_files('.txt')
        if not is_class_list(path)
        and (index.has_image(path) or _has_image_suffix(path.stem) or starts_with_row(path))
    ]


def _include_listed_images(
    index: AnnotationIndex, datasets: Sequence[YoloDataset]
) -> AnnotationIndex:
    """Add the images that `datasets` list, and their labels. A named file excludes all others."""
    directories = {x.parent for each in datasets for paths in each.images.values() for x in paths}
    if not directories:
        return index
    images = [x for path in directories for x in find_images(path) if x.parent == path]
    label_directories = directories | set(map(_get_label_directory, directories))
    files = [x for path in label_directories for x in path.glob('[!.]*.[tT][xX][tT]')]
    if index.source.suffix.lower() not in YAML_SUFFIXES:
        return index.replace_files(index.root, index.files + files, index.images + images)
    keys = set(map(index.get_pairing_key, images))
    files += [path for path in index.files if index.get_pairing_key(path) in keys]
    return index.replace_files(datasets[0].root, files, images)


def _get_label_directory(image_directory: Path) -> Path:
    """Replace the last `images` component with `labels`, as Ultralytics does."""
    head, separator, tail = f'{image_directory.as_posix()}/'.rpartition('/images/')
    return Path(f'{head}/labels/{tail}') if separator else image_directory


def _find_negatives(
    index: AnnotationIndex,
    images: Iterable[AnnotatedImage],
    unread_paths: Iterable[Path],
    diagnostics: Diagnostics,
) -> list[AnnotatedImage]:
    """Return the images without a label file, except those that an unread file may belong to."""
    annotated_paths = {image.path for image in images}
    unread_stems = {
        path.stem.casefold() for path in (*unread_paths, *index.select_files('.json', '.xml'))
    }
    negatives = []
    for path in index.images:
        if path in annotated_paths:
            continue
        name = index.get_name(path)
        # The index lacks a label file that is outside the directory which the user named.
        directories = path.parent, _get_label_directory(path.parent)
        has_label_file = any((directory / f'{path.stem}.txt').exists() for directory in directories)
        if has_label_file or unread_stems & {path.stem.casefold(), path.name.casefold()}:
            diagnostics.add_notice(name, 'skipped: no annotations were read')
        else:
            diagnostics.add_notice(name, 'it has no label file, which in YOLO means no objects')
            negatives.append(AnnotatedImage(path, name, split=index.get_split(path)))
    return negatives


def _find_splits(
    index: AnnotationIndex, datasets: Sequence[YoloDataset], diagnostics: Diagnostics
) -> dict[Path, str]:
    """Return the split of each image that a dataset file, or else a list file, names."""
    listed: dict[str, set[Path]] = {'train': set(), 'test': set(), 'val': set()}
    for dataset in datasets:
        for split, paths in dataset.images.items():
            listed[split] |= paths
    if not any(listed.values()):  # Darknet and CVAT write `train.txt` without a dataset file
        list_paths = [path for path in index.select_files('.txt') if not index.has_image(path)]
        split_names = find_split_names(path.stem for path in list_paths)
        for path in list_paths:
            if split := split_names.get(path.stem, ''):
                for line, image_path in read_image_list(path, index.root):
                    with diagnostics.skip_on_error(index.get_name(path), f'skipped {line}'):
                        listed[split].add(
                            require_image(image_path or index.find_declared_image(path, line))
                        )
    for split in ('test', 'val'):
        if listed['train'] and listed['train'] <= listed[split]:
            message = f'{split} lists all the images of train, so it is not a split'
            diagnostics.add_notice(datasets[0].path.name if datasets else 'Split', message)
            listed[split] -= listed['train']
    # Later splits take precedence, so that an image which is listed twice is not trained on.
    return {path: split for split, paths in listed.items() for path in paths}


class _RowParser:
    """Tells coordinates from the extra columns that Ultralytics appends to predictions.

    Those are a score, a track id, or both. With both, a box has as many columns as a triangle, so
    the rows of the whole dataset decide.
    """

    def __init__(self, rows: Iterable[Row]) -> None:
        even_rows = [row[1:] for row in rows if len(row) >= 7 and len(row) % 2]
        # An id of 1 could be a coordinate. But a polygon that the image border cuts has a second
        # point on that border, and not every polygon of a dataset ends there.
        self._has_track_ids = all(
            row[-1].isdecimal() and (row[-1] != '1' or len(row) == 6 or '1' not in row[:-2])
            for row in even_rows
        ) and not any(row[-1] == '0' and len(row) > 6 for row in even_rows)

    def count_coordinates(self, values: Sequence[float], has_keypoints: bool) -> int:
        """Return how many of the values after the class index describe the shape."""
        visibilities = set(values[6::3])
        if has_keypoints or (len(values) % 3 == 1 and {2} <= visibilities <= {0, 1, 2}):
            return 4
        if len(values) % 2:
            return len(values) - 1
        ends_in_id = any(value >= 2 and value.is_integer() for value in values[-2:])
        if len(values) >= 6 and (self._has_track_ids or ends_in_id):
            return len(values) - 2
        return len(values)


def _parse_file(
    label_file: _LabelFile,
    class_list: ClassList | None,
    parser: _RowParser,
    index: AnnotationIndex,
    diagnostics: Diagnostics,
) -> AnnotatedImage:
    file_name = index.get_name(label_file.path)
    has_keypoints = bool(class_list and class_list.dataset and class_list.dataset.has_keypoints)
    labels = []
    for number, row in enumerate(label_file.rows, start=1):
        if not row:
            continue
        with diagnostics.skip_on_error(file_name, f'skipped row {number}'):
            values = [parse_number(field, 'each column') for field in row[1:]]
            count = parser.count_coordinates(values, has_keypoints)
            name = _get_class_name(row[0], class_list)
            labels.append(_parse_shape(name, values[:count], label_file.size_wh))
            if count < len(values):
                message = 'ignored the columns after a shape (score, track id or keypoints)'
                diagnostics.add_notice(file_name, message)
            elif count == 6:
                message = 'read 6 values as a triangle, and not as a box with 2 extra columns'
                diagnostics.add_notice(file_name, message)
            if not class_list:
                message = 'no data.yaml or classes.txt applies, so a class is named by its index'
                diagnostics.add_notice(index.get_name(label_file.path.parent) or '.', message)
    is_complete = len(labels) == sum(map(bool, label_file.rows))
    return index.create_image(
        label_file.image_path, label_file.path, labels, label_file.size_wh, is_complete
    )


def _get_class_name(field: str, class_list: ClassList | None) -> str:
    class_index = parse_number(field, 'the class index')
    if class_index < 0 or not class_index.is_integer():
        raise AnnotationError(f'the class index must be a non-negative integer, got {field}')
    if not class_list:
        return f'class_{int(class_index)}'
    if class_index not in class_list.by_index:
        raise AnnotationError(f'{class_list.path.name} has no class {field}')
    return class_list.by_index[int(class_index)]


def _parse_shape(name: str, values: Sequence[float], size_wh: tuple[int, int]) -> Annotation:
    if len(values) < 4 or not -_MAX_OVERSHOOT <= min(values) <= max(values) <= 1 + _MAX_OVERSHOOT:
        raise AnnotationError(
            f'expected at least 4 normalized coordinates in [0, 1], got {list(values[:8])}'
        )
    points_xy = shapes.parse_points(values) * size_wh
    if len(points_xy) > 2:
        return Annotation(name, 'polygon', shapes.create_polygon(points_xy))
    center_xy, box_wh = points_xy
    return Annotation(name, 'box', shapes.create_box(center_xy + np.outer([-0.5, 0.5], box_wh)))
