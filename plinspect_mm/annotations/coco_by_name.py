"""Load a COCO file for a dataset or a metric, with its categories matched by name."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from plinspect_mm.annotations.annotated_image import AnnotatedImage
from plinspect_mm.annotations.coco_writer import encode_annotation
from plinspect_mm.annotations.diagnostics import AnnotationError, Diagnostics
from plinspect_mm.annotations.formats.coco import decode_annotation, read_coco_file
from plinspect_mm.annotations.validation import validate_image
from plinspect_mm.errors import BadImageError
from plinspect_mm.structures.class_names import normalize_class_name
from plinspect_mm.utils.image_header import read_upright_size

type Coco = dict[str, Any]


def read_coco_by_name(path: Path, classes: Sequence[str]) -> Coco:
    """Return the file's normalized content, restricted to `classes`.

    Returns:
        A COCO dictionary. A category's `id` is its index in `classes`. Images keep their ids if
        all are integers, and are numbered otherwise. `source_id` is the file's own id for both.

    Raises:
        AnnotationError: If any entry is invalid, or the file lacks one of `classes`.
    """
    diagnostics = Diagnostics()
    try:
        coco = read_coco_file(path, str(path), diagnostics)
    except AnnotationError as error:
        raise AnnotationError(f'{path} is not a COCO file: {error}') from error
    diagnostics.raise_or_warn()

    indices = {normalize_class_name(name): index for index, name in enumerate(classes)}
    labels = {
        key: indices[name]
        for key, category in coco.categories.items()
        if (name := normalize_class_name(category.name)) in indices
    }
    if missing := [name for index, name in enumerate(classes) if index not in labels.values()]:
        available = [category.name for category in coco.categories.values()]
        raise AnnotationError(f'{path} lacks the classes {missing}. It has {available}')

    has_integer_ids = all(isinstance(key, int) for key in coco.images)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for index, (key, image) in enumerate(coco.images.items()):
        image_id = key if has_integer_ids else index
        width, height = image.size_wh or (0, 0)
        images.append(
            dict(id=image_id, file_name=image.file_name, width=width, height=height)
            | {'source_id': image.source_id}
        )
        for entry in image.annotations:
            if entry['category_id'] in labels:
                # Ids count from 1, because pycocotools takes an id of 0 for "not matched".
                ids = {'id': len(annotations) + 1, 'image_id': image_id}
                annotations.append(entry | ids | {'category_id': labels[entry['category_id']]})

    # Roboflow lists a name twice. The id that annotations use comes last, and so is kept.
    usage = Counter(x['category_id'] for image in coco.images.values() for x in image.annotations)
    keys = sorted(labels, key=usage.__getitem__)
    source_ids = {labels[key]: coco.categories[key].source_id for key in keys}
    categories = [
        {'id': index, 'name': name, 'source_id': source_ids[index]}
        for index, name in enumerate(classes)
    ]
    # Some pycocotools versions require `info`.
    return {'info': {}, 'images': images, 'categories': categories, 'annotations': annotations}


def group_by_image(coco: Coco) -> dict[int, list[dict[str, Any]]]:
    """Return the annotations of each image id."""
    annotations = defaultdict(list)
    for entry in coco['annotations']:
        annotations[entry['image_id']].append(entry)
    return annotations


def align_with_images(coco: Coco, path: Path, image_paths: Mapping[int, Path]) -> Coco:
    """Rotate or scale the annotations of images whose upright size is not the declared one.

    Args:
        coco: The result of `read_coco_by_name`.
        path: The annotation file, for notices.
        image_paths: The files to check, by image id. An unreadable one is left to the pipeline.
    """
    diagnostics = Diagnostics()
    names = [category['name'] for category in coco['categories']]
    entries_by_image = group_by_image(coco)
    images, annotations = [], []
    for image in coco['images']:
        entries = entries_by_image[image['id']]
        declared_wh = image['width'], image['height']
        size_wh = _read_size(image_paths.get(image['id'])) or declared_wh
        if size_wh != declared_wh and all(declared_wh):
            with diagnostics.skip_on_error(path, image['file_name']):
                labels = tuple(decode_annotation(x, names[x['category_id']]) for x in entries)
                source = AnnotatedImage(
                    image_paths[image['id']],
                    image['file_name'],
                    labels,
                    declared_wh,
                    None,
                    str(path),
                )
                entries = [
                    encode_annotation(label, names.index(label.name)) | {'image_id': image['id']}
                    for label in validate_image(source, diagnostics).labels
                ]
        images.append(image | {'width': size_wh[0], 'height': size_wh[1]})
        annotations += entries
    diagnostics.raise_or_warn()
    numbered = [entry | {'id': index} for index, entry in enumerate(annotations, start=1)]
    return coco | {'images': images, 'annotations': numbered}


def _read_size(image_path: Path | None) -> tuple[int, int] | None:
    try:
        return read_upright_size(image_path) if image_path else None
    except BadImageError:
        return None
