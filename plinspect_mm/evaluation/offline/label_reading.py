"""Read any annotations that `convert` reads, as the boxes and the cables of each image."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from plinspect_mm.annotations import AnnotatedImage, AnnotationError, AnnotationIndex, Diagnostics
from plinspect_mm.annotations.annotated_image import IGNORE_CLASS, Annotation
from plinspect_mm.annotations.classes import is_line_class
from plinspect_mm.annotations.formats import LabelSet, coco, detect_format, masks
from plinspect_mm.annotations.formats.class_lists import is_class_list
from plinspect_mm.annotations.index import YAML_SUFFIXES
from plinspect_mm.annotations.validation import validate_image
from plinspect_mm.errors import BadImageError, UsageError
from plinspect_mm.evaluation.offline.labels import CocoIds, LabeledImage, LabeledObject, Labels
from plinspect_mm.evaluation.offline.mask_files import MaskFile, list_class_codes
from plinspect_mm.structures.class_names import is_wire_name, normalize_class_name
from plinspect_mm.utils.image_header import read_upright_size

_MASK_SAMPLE_SIZE = 16  # masks that decide whether all are binary
_SHAPE_SAMPLE_SIZE = 20  # objects that decide whether a class consists of lines
_MASK_CLASS = 'cable'


def load_labels(
    read_label_set: Callable[[AnnotationIndex, str | None, Diagnostics], LabelSet],
    index: AnnotationIndex,
    format_name: str | None,
    classes: Sequence[str],
    line_width: float,
    diagnostics: Diagnostics,
) -> Labels:
    """Read the indexed annotations, restricted to `classes` unless that is empty.

    Args:
        read_label_set: The reader of `convert`, for all but COCO files and binary masks.
    """
    if not index.select_files('.jsonl'):  # that reader tells a run's outputs from labels
        format_name = format_name or detect_format(index, diagnostics)
    coco_files: list[CocoIds] = []
    if format_name == 'coco':
        images = _read_coco_images(index, coco_files, diagnostics)
    elif format_name == 'masks' and (paths := _find_binary_masks(index)):
        images = _read_binary_masks(index, paths, diagnostics)
    else:
        images, label_set = [], read_label_set(index, format_name, diagnostics)
        if label_set.review_note:
            diagnostics.add_notice(index.source.name, label_set.review_note)
        for image in label_set.images:
            with diagnostics.skip_on_error(image.name):
                image = validate_image(image, diagnostics, line_width)
                images.append(
                    LabeledImage(
                        image.name,
                        image.path,
                        image.size_wh,
                        image.split,
                        list(map(_convert_annotation, image.labels)),
                        is_traced=label_set.format_name == 'masks',
                    )
                )
    if not images:
        raise UsageError(f'No labeled image could be read from {index.source}')
    return _classify_objects(images, classes, coco_files)


def _convert_annotation(label: Annotation) -> LabeledObject:
    left, top, right, bottom = label.shape.bounds
    region = None if label.kind == 'box' else label.shape
    box_xywh = left, top, right - left, bottom - top
    return LabeledObject(
        label.name, box_xywh, label.shape.area, label.crowd, region, label.kind == 'line'
    )


def _read_coco_images(
    index: AnnotationIndex, coco_files: list[CocoIds], diagnostics: Diagnostics
) -> list[LabeledImage]:
    """Keep ids, boxes and areas as the files state them, as COCO's own evaluation does."""
    images: list[LabeledImage] = []
    indices_by_path: dict[Path | None, int] = {}
    for path in coco.find_files(index):
        with diagnostics.skip_on_error(file_name := index.get_name(path)):
            document = coco.read_coco_file(path, file_name, diagnostics)
            ids = CocoIds({}, {key: x.name for key, x in document.categories.items()})
            coco_files.append(ids)
            for key, entry in document.images.items():
                with diagnostics.skip_on_error(file_name, f'skipped {entry.file_name}'):
                    image = _read_coco_image(index, path, entry, ids, diagnostics)
                    position = indices_by_path.setdefault(image.path, len(images))
                    if image.path and position < len(images):
                        images[position] = _add_other_classes(images[position], image)
                    else:
                        position = len(images)
                        images.append(image)
                    ids.image_indices[key] = position
    return images


def _read_coco_image(
    index: AnnotationIndex,
    path: Path,
    entry: coco.CocoImage,
    ids: CocoIds,
    diagnostics: Diagnostics,
) -> LabeledImage:
    image_path = index.find_declared_image(path, entry.file_name)
    name = index.get_name(image_path) if image_path else entry.file_name
    size_wh = read_upright_size(image_path) if image_path else entry.size_wh
    named_entries = [(x, ids.class_names[x['category_id']]) for x in entry.annotations]
    if image_path and entry.size_wh not in (None, size_wh):
        labels = tuple(coco.decode_annotation(*pair) for pair in named_entries)
        image = AnnotatedImage(image_path, name, labels, entry.size_wh)
        objects = list(map(_convert_annotation, validate_image(image, diagnostics).labels))
    else:
        objects = [
            LabeledObject(class_name, x['bbox'], x['area'], x['iscrowd'], x['segmentation'] or None)
            for x, class_name in named_entries
        ]
    split = index.get_file_split(path) or (index.get_split(image_path) if image_path else None)
    return LabeledImage(name, image_path, size_wh, split, objects)


def _add_other_classes(first: LabeledImage, second: LabeledImage) -> LabeledImage:
    """Merge two files' entries of one image as `convert` does: a class comes from the first."""
    known = {normalize_class_name(x.class_name) for x in first.objects}
    extra = [x for x in second.objects if normalize_class_name(x.class_name) not in known]
    return replace(first, objects=[*first.objects, *extra])


def _find_binary_masks(index: AnnotationIndex) -> list[Path]:
    """Return the masks if they show only wires. Those need neither tracing nor their images."""
    if any(is_class_list(path) or path.suffix.lower() in YAML_SUFFIXES for path in index.files):
        return []
    paths, codes = masks.find_files(index) or index.select_files('.png'), set()
    for path in paths[:: len(paths) // _MASK_SAMPLE_SIZE + 1]:
        with suppress(BadImageError):  # reported when it is scored
            codes |= list_class_codes(path)
    return paths if len(codes) <= 1 else []


def _read_binary_masks(
    index: AnnotationIndex, paths: Sequence[Path], diagnostics: Diagnostics
) -> list[LabeledImage]:
    index = index.replace_files(index.root, index.files, set(index.images).difference(paths))
    images = []
    for path in paths:
        with diagnostics.skip_on_error(index.get_name(path)):
            image_path = masks.find_mask_image(index, path)
            source = image_path or path
            split = index.get_split(source) or index.get_split(path)
            images.append(
                LabeledImage(
                    index.get_name(source),
                    image_path,
                    read_upright_size(source),
                    split,
                    mask=MaskFile(path),
                )
            )
    return images


def _classify_objects(
    images: list[LabeledImage], selected: Sequence[str], coco_files: list[CocoIds]
) -> Labels:
    spellings: dict[str, str] = {}
    new_names = {
        name: spellings.setdefault(normalize_class_name(name), name.strip())
        for name in dict.fromkeys(x.class_name for image in images for x in image.objects)
    }
    spellings.pop(IGNORE_CLASS, None)
    if has_masks := any(image.mask for image in images):
        spellings[_MASK_CLASS] = _MASK_CLASS
    if unknown := [name for name in selected if normalize_class_name(name) not in spellings]:
        raise UsageError(
            f'--classes names {unknown[0]!r}, which no annotation has. '
            f'The classes are {", ".join(spellings.values())}'
        )
    classes = sorted({spellings[key] for key in map(normalize_class_name, selected or spellings)})

    objects_by_class = defaultdict(list)
    for position, image in enumerate(images):
        objects = [LabeledObject(new_names[x.class_name], *x[1:]) for x in image.objects]
        images[position] = replace(image, objects=objects)
        for labeled in objects:
            objects_by_class[labeled.class_name].append(labeled)
    wire_classes = [name for name in classes if has_masks or _are_lines(objects_by_class[name])]
    return Labels(images, classes, wire_classes, coco_files)


def _are_lines(objects: Sequence[LabeledObject]) -> bool:
    if any(x.region is None for x in objects):
        return False
    if is_wire_name(objects[0].class_name) or any(x.is_line for x in objects):
        return True
    sample = []
    for labeled in objects[:: len(objects) // _SHAPE_SAMPLE_SIZE + 1]:
        with suppress(AnnotationError):  # reported where the region is used
            is_encoded = isinstance(labeled.region, list | dict)
            shape = coco.decode_segmentation(labeled.region) if is_encoded else labeled.region
            sample.append(Annotation(labeled.class_name, 'polygon', shape))
    return bool(sample) and is_line_class(sample)
