"""Read PNG masks: one image of class values per annotated image."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from plinspect_mm.annotations.annotated_image import AnnotatedImage, Annotation
from plinspect_mm.annotations.diagnostics import Diagnostics
from plinspect_mm.annotations.formats.class_lists import ClassList, ClassListFinder
from plinspect_mm.annotations.formats.image_sets import apply_image_sets
from plinspect_mm.annotations.formats.yolo_dataset import find_datasets
from plinspect_mm.annotations.index import ANNOTATION_DIRECTORIES, AnnotationIndex, require_image
from plinspect_mm.annotations.mask_io import (
    COLOR_FLAG,
    VOID_INDEX,
    check_not_inverted,
    read_class_mask,
)
from plinspect_mm.annotations.shapes import trace_mask
from plinspect_mm.structures.class_names import normalize_class_name

_MASK_SUFFIX = re.compile(r'[_.-](mask|gt|label)$', re.IGNORECASE)
_BACKGROUND_NAMES = frozenset({'background', '_background_', '__background__', 'bg'})
_DEFAULT_CLASS = 'cable'


@dataclass(frozen=True)
class _TracedMask:
    path: Path
    image_path: Path
    size_wh: tuple[int, int]
    class_list: ClassList | None
    outlines: dict[int, shapely.Geometry]  # by code
    foreground_fraction: float
    is_soft: bool


def is_mask_file(index: AnnotationIndex, path: Path) -> bool:
    directories = index.get_name(path).lower().split('/')[:-1]
    return path.suffix.lower() == '.png' and bool(
        _MASK_SUFFIX.search(path.stem) or ANNOTATION_DIRECTORIES.intersection(directories)
    )


def find_files(index: AnnotationIndex) -> list[Path]:
    return [path for path in index.select_files('.png') if is_mask_file(index, path)]


def read_images(index: AnnotationIndex, diagnostics: Diagnostics) -> list[AnnotatedImage]:
    """Read each connected region as an object. Binary masks show cables, unless a list names it."""
    paths = find_files(index)
    index = index.replace_files(index.root, index.files, set(index.images).difference(paths))
    finder = ClassListFinder(index, find_datasets(index), diagnostics)
    masks = []
    for path in paths:
        with diagnostics.skip_on_error(index.get_name(path)):
            masks.append(_trace_file(path, index, finder, diagnostics))

    # The peak of a soft mask is arbitrary, so only its hue can tell classes apart.
    hard_codes = {code for mask in masks if not mask.is_soft for code in mask.outlines}
    codes = {code for mask in masks for code in mask.outlines}
    is_binary = len(hard_codes) <= 1 and len(set(map(_get_hue, codes))) <= 1
    images = []
    for mask in masks:
        with diagnostics.skip_on_error(file_name := index.get_name(mask.path)):
            names = _name_codes(mask, codes, is_binary, file_name, diagnostics)
            labels = [
                Annotation(name, 'polygon', part)
                for code, name in names.items()
                for part in shapely.get_parts(mask.outlines[code])
            ]
            images.append(index.create_image(mask.image_path, mask.path, labels, mask.size_wh))
    return apply_image_sets(images, index, 'Segmentation')


def find_mask_image(index: AnnotationIndex, path: Path) -> Path | None:
    """Return the image of a mask. The masks must not be among the images of `index`."""
    return index.find_image(path.with_stem(_MASK_SUFFIX.sub('', path.stem) or path.stem))


def _trace_file(
    path: Path, index: AnnotationIndex, finder: ClassListFinder, diagnostics: Diagnostics
) -> _TracedMask:
    image_path = require_image(find_mask_image(index, path))
    class_list = finder.find_class_list(path, image_path)
    named_codes = {*class_list.by_index, *class_list.by_color} if class_list else set()
    mask = read_class_mask(path, named_codes)
    if mask.has_void:
        diagnostics.add_notice(
            index.get_name(path), f'read the void index {VOID_INDEX} as background'
        )
    foreground = mask.codes[mask.codes > 0]
    outlines = {code: trace_mask(mask.codes == code) for code in np.unique(foreground).tolist()}
    height, width = mask.codes.shape
    fraction = foreground.size / mask.codes.size
    return _TracedMask(
        path, image_path, (width, height), class_list, outlines, fraction, mask.is_soft
    )


def _get_channels(code: int) -> bytes:
    return (code - COLOR_FLAG).to_bytes(3) if code & COLOR_FLAG else bytes([255] * 3)


def _get_hue(code: int) -> tuple[int, ...]:
    channels = _get_channels(code)
    return tuple(round(2 * channel / max(channels)) for channel in channels)


def _is_background(name: str) -> bool:
    return normalize_class_name(name) in _BACKGROUND_NAMES


def _name_codes(
    mask: _TracedMask,
    all_codes: Collection[int],
    is_binary: bool,
    file_name: str,
    diagnostics: Diagnostics,
) -> dict[int, str]:
    """Return the class name of each code in `mask` that is not background."""
    by_index = mask.class_list.by_index if mask.class_list else {}
    by_color = mask.class_list.by_color if mask.class_list else {}
    max_index = max((code for code in all_codes if code < VOID_INDEX), default=0)
    if by_index and max_index == len(by_index) and not _is_background(by_index.get(0, '')):
        by_index = {index + 1: name for index, name in by_index.items()}
        diagnostics.add_notice(file_name, 'its class list has no background line: counted from 1')

    names = {}
    for code in mask.outlines:
        if name := by_color.get(code) or by_index.get(code):
            names[code] = name
        elif is_binary:
            check_not_inverted(mask.foreground_fraction)
            only_name = by_index.get(0) if len(by_index) == 1 else None
            names[code] = by_index.get(1) or only_name or _DEFAULT_CLASS
        elif code == VOID_INDEX and by_index:
            diagnostics.add_notice(file_name, f'read the void value {VOID_INDEX} as background')
        else:
            is_color = code & COLOR_FLAG
            names[code] = f'color_{_get_channels(code).hex()}' if is_color else f'class_{code}'
            if mask.class_list:
                message = f'{mask.class_list.path.name} has no name for {names[code]}'
                diagnostics.add_notice(file_name, message)
    return {code: name for code, name in names.items() if not _is_background(name)}
