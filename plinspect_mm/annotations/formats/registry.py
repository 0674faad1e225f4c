"""The table of formats, and the steps that are common to all readers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from plinspect_mm.annotations.annotated_image import AnnotatedImage
from plinspect_mm.annotations.diagnostics import Diagnostics
from plinspect_mm.annotations.formats import coco, labelme, masks, voc, yolo
from plinspect_mm.annotations.index import YAML_SUFFIXES, AnnotationIndex
from plinspect_mm.errors import UsageError
from plinspect_mm.structures.class_names import normalize_class_name


class AnnotationFormat(Protocol):
    """The two functions of a format's module."""

    def find_files(self, index: AnnotationIndex) -> list[Path]:
        """Return the annotation files of this format, invalid ones included."""

    def read_images(self, index: AnnotationIndex, diagnostics: Diagnostics) -> list[AnnotatedImage]:
        """Read those files. Record invalid ones with `diagnostics.skip_on_error`."""


FORMATS: dict[str, AnnotationFormat] = {
    'labelme': labelme,
    'coco': coco,
    'voc': voc,
    'yolo': yolo,
    'masks': masks,
}


@dataclass(frozen=True)
class LabelSet:
    """The annotated images of one input, and the key in `FORMATS` that they were read with.

    Attributes:
        absent_classes: Classes whose predictions a review rejected, so that they are known to be
            absent wherever they are not annotated.
        review_note: For the outputs of `run`, how many images were taken and left out.
    """

    format_name: str
    images: list[AnnotatedImage]
    absent_classes: Sequence[str] = ()
    review_note: str = ''


def detect_format(index: AnnotationIndex, diagnostics: Diagnostics) -> str:
    """Return the key in `FORMATS` of the indexed annotations.

    Raises:
        UsageError: If there are no annotations, or some in several formats.
    """
    if index.source.suffix.lower() in YAML_SUFFIXES and yolo.find_files(index):
        return 'yolo'
    files = {name: paths for name, reader in FORMATS.items() if (paths := reader.find_files(index))}
    if not files:
        raise UsageError(f'No LabelMe, COCO, Pascal VOC, YOLO or PNG mask labels in {index.root}')
    # CVAT exports polygons to Pascal VOC as masks, beside XML files without objects.
    if {'voc', 'masks'} <= files.keys() and not any(map(voc.has_objects, files['voc'])):
        del files['voc']
    # Masks are usually rendered from other annotations, and a stray text or XML file is none.
    likely = [
        name
        for name, paths in files.items()
        if name != 'masks' and (name not in ('voc', 'yolo') or any(map(index.has_image, paths)))
    ]
    if len(likely) > 1:
        examples = ' and '.join(f'{name} ({index.get_name(files[name][0])})' for name in likely)
        raise UsageError(f'{index.root} has labels in {examples}: choose one with --format')
    selected = likely[0] if likely else 'masks' if 'masks' in files else next(iter(files))
    for name in sorted(files.keys() - {selected}):
        message = f'not read, nor any other {name} file: to read those, pass --format {name}'
        diagnostics.add_notice(index.get_name(files[name][0]), message)
    return selected


def read_annotations(
    index: AnnotationIndex,
    format_name: str,
    diagnostics: Diagnostics,
    other_images: Iterable[AnnotatedImage] = (),
) -> list[AnnotatedImage]:
    """Read the indexed annotations in one of `FORMATS`, and merge them with `other_images`.

    Each image is returned at most once.
    """
    if format_name not in FORMATS:
        raise UsageError(f'--format must be one of {", ".join(FORMATS)}, got {format_name!r}')
    images = _merge_repeated_images(
        [*FORMATS[format_name].read_images(index, diagnostics), *other_images], diagnostics
    )
    if format_name != 'yolo':  # which accounts for every image itself
        annotated_paths = {image.path for image in images}
        for path in index.images:
            if path not in annotated_paths and not masks.is_mask_file(index, path):
                diagnostics.add_notice(index.get_name(path), 'skipped: no annotations were read')

    # To name one split's COCO file is like naming its directory, whose name is not examined. Nor
    # is a directory outside the root a split, if it holds all the images.
    is_outside = not any(image.path.is_relative_to(index.root) for image in images)
    is_one_split = len({image.split for image in images}) == 1 and images[0].split
    if is_one_split and (
        index.source.suffix.lower() == '.json' or (is_outside and format_name != 'yolo')
    ):
        message = f'all of its images are in {images[0].split}: splitting them anew'
        diagnostics.add_notice(index.source.name, message)
        return [replace(image, split=None) for image in images]
    return images


def _merge_repeated_images(
    images: Iterable[AnnotatedImage], diagnostics: Diagnostics
) -> list[AnnotatedImage]:
    """Merge the records of one image. Each class comes from the first file that has it."""
    merged: dict[Path, AnnotatedImage] = {}
    for image in images:
        if (first := merged.setdefault(image.path, image)) is image:
            continue
        # Prefer `a.json` to `a - Copy.json`, and any annotations to none.
        first, second = sorted([first, image], key=_get_precedence)
        known_classes = {normalize_class_name(label.name) for label in first.labels}
        extra = [x for x in second.labels if normalize_class_name(x.name) not in known_classes]
        can_merge = first.size_wh == second.size_wh
        splits = first.split, second.split
        merged[image.path] = replace(
            first,
            labels=(*first.labels, *extra) if can_merge else first.labels,
            split=next((split for split in ('val', 'test', 'train') if split in splits), None),
            is_complete=first.is_complete and second.is_complete and (can_merge or not extra),
        )
        outcome = 'added only the other classes of' if extra and can_merge else 'ignored'
        message = f'read {first.annotation_file}, and {outcome} {second.annotation_file}'
        diagnostics.add_notice(image.name, f'annotated twice: {message}')
    return list(merged.values())


def _get_precedence(image: AnnotatedImage) -> tuple[bool, bool]:
    return not image.labels, Path(image.annotation_file or '').stem != image.path.stem
