"""Read a COCO results file: a list of detections, or a whole COCO file with scores."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from plinspect_mm.annotations import AnnotationError, Diagnostics
from plinspect_mm.annotations.formats.coco import Key, parse_key, parse_segmentation
from plinspect_mm.annotations.parsing import get_field, parse_number, read_json
from plinspect_mm.errors import UsageError
from plinspect_mm.evaluation.offline.labels import Labels
from plinspect_mm.evaluation.offline.pairing import pair_names
from plinspect_mm.evaluation.offline.predictions import (
    PredictionSet,
    ScoredBox,
    WirePrediction,
    report_unpaired,
)
from plinspect_mm.structures.class_names import is_wire_name, normalize_class_name

_MIN_WIRE_SCORE = 0.5  # `score_thr` of `PowerLineMetric`


def read_coco_results(
    name: str, path: Path, labels: Labels, diagnostics: Diagnostics
) -> PredictionSet:
    """Read boxes, and the segmentations of wire classes.

    The ids of a list refer to the COCO file of `labels`. A whole COCO file defines its own.

    Raises:
        UsageError: The file is invalid, or its ids cannot be resolved.
    """
    try:
        document = read_json(path)
        is_list = isinstance(document, list)
        entries = document if is_list else get_field(document, 'annotations', list)
        entries_by_image = defaultdict(list)
        for entry in entries:
            entries_by_image[parse_key(entry, 'image_id')].append(entry)
        if is_list:
            class_names = _get_label_categories(labels)
            names, pairs = _resolve_image_ids(entries_by_image, labels)
        else:
            class_names = _read_table(document, 'categories', 'name')
            names = _read_table(document, 'images', 'file_name')
            pairs = pair_names(labels.list_names(), names)
            names = {key: str(key) for key in entries_by_image} | names
        report_unpaired(name, names, pairs.values(), labels, diagnostics)

        result = PredictionSet(name, is_sparse=is_list, boxes_wires=True)
        wire_keys = _find_wire_categories(class_names, labels)
        has_boxes = not entries or any(x.get('bbox') for x in entries)
        has_wires = any(
            x.get('segmentation') and parse_key(x, 'category_id') in wire_keys for x in entries
        )
        # An empty list is a model that found nothing.
        for index, key in pairs.items() if entries else ((i, '') for i in labels.list_names()):
            boxes, segmentations = [], []
            for entry in entries_by_image[key]:
                category, score = _parse_category(entry, class_names), _parse_score(entry)
                if has_boxes:
                    boxes.append(ScoredBox(class_names[category], _parse_box(entry), score))
                if category in wire_keys and score > _MIN_WIRE_SCORE:
                    segmentations.append(parse_segmentation(entry, name, diagnostics))
            if has_boxes:
                result.boxes[index] = boxes
            if has_wires:
                result.wires[index] = WirePrediction(segmentations=segmentations)
    except AnnotationError as error:
        raise UsageError(f'Cannot read {path} as COCO results: {error}') from error
    return result


def _get_label_categories(labels: Labels) -> dict[Key, str]:
    if len(labels.coco_files) != 1:
        raise AnnotationError(
            f'its ids refer to one COCO file, and the labels have {len(labels.coco_files)}. Pass '
            'that file as --labels, or give the results their own `images` and `categories`'
        )
    return labels.coco_files[0].class_names


def _resolve_image_ids(
    entries_by_image: Mapping[Key, list[Any]], labels: Labels
) -> tuple[dict[Key, str], dict[int, Key]]:
    """Return a name for each image id, and the id of each labeled image that has results.

    Ultralytics writes the stem of a file as its id, and adds `file_name`.
    """
    image_indices = labels.coco_files[0].image_indices
    has_names = all('file_name' in entries[0] for entries in entries_by_image.values())
    if not has_names and not image_indices.keys().isdisjoint(entries_by_image):
        pairs = {image_indices[key]: key for key in entries_by_image if key in image_indices}
        return {key: f'the image_id {key!r}' for key in entries_by_image}, pairs
    names = {
        key: str(entry.get('file_name', entry['image_id']))
        for key, (entry, *_) in entries_by_image.items()
    }
    return names, pair_names(labels.list_names(), names)


def _read_table(document: Any, table: str, field: str) -> dict[Key, str]:
    entries = get_field(document, table, list)
    return {parse_key(entry, 'id'): str(get_field(entry, field, str, int)) for entry in entries}


def _find_wire_categories(class_names: Mapping[Key, str], labels: Labels) -> set[Key]:
    labeled = set(map(normalize_class_name, labels.wire_classes))
    return {
        key
        for key, name in class_names.items()
        if is_wire_name(name) or normalize_class_name(name) in labeled
    }


def _parse_category(entry: Any, keys: Collection[Key]) -> Key:
    if (key := parse_key(entry, 'category_id')) not in keys:
        raise AnnotationError(
            f'category_id {key!r} is not one of {list(keys)}. Do its ids count from another number?'
        )
    return key


def _parse_score(entry: Any) -> float:
    return parse_number(get_field(entry, 'score', float, int, str), 'score')


def _parse_box(entry: Any) -> list[float]:
    box_xywh = [parse_number(value, 'a bbox value') for value in get_field(entry, 'bbox', list)]
    if len(box_xywh) != 4 or min(box_xywh[2:]) < 0:
        raise AnnotationError(f"'bbox' must be [x, y, width, height], got {box_xywh}")
    return box_xywh
