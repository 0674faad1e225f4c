"""The predictions of one model, paired with the labeled images."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from plinspect_mm.annotations import Diagnostics
from plinspect_mm.annotations.shapes import parse_points
from plinspect_mm.errors import UsageError
from plinspect_mm.evaluation.offline.labels import LabeledImage, Labels, decode_rle_at_size
from plinspect_mm.evaluation.offline.mask_files import MaskFile
from plinspect_mm.evaluation.offline.pairing import pair_names
from plinspect_mm.geometry.raster import fill_polygons
from plinspect_mm.structures.power_line import PowerLine
from plinspect_mm.structures.prediction import Prediction, Record, get_uninspected_kinds
from plinspect_mm.utils.file_search import find_images
from plinspect_mm.utils.hashing import hash_file
from plinspect_mm.utils.notices import format_count


class ScoredBox(NamedTuple):
    class_name: str
    box_xywh: Sequence[float]
    score: float


@dataclass(frozen=True)
class WirePrediction:
    """The wires of one image: a mask file or COCO segmentations, and any fitted lines."""

    mask: MaskFile | None = None
    segmentations: Sequence[Any] = ()
    lines: Sequence[PowerLine] | None = None

    def load_mask(self, image: LabeledImage) -> np.ndarray:
        """Return the (H, W) mask at the size of `image`. It is nonzero on wires.

        Raises:
            BadImageError: The file is unreadable.
            AnnotationError: A segmentation is invalid.
        """
        size_wh = image.size_wh
        assert size_wh  # its labels were loaded
        if self.mask:
            return self.mask.read(size_wh, image.path)
        polygons = [parse_points(p) for x in self.segmentations if isinstance(x, list) for p in x]
        mask = fill_polygons(polygons, size_wh)
        for segmentation in self.segmentations:
            if isinstance(segmentation, dict):
                mask |= decode_rle_at_size(segmentation, size_wh)
        return mask


@dataclass(frozen=True)
class PredictionSet:
    """What one model predicts, by index in `Labels.images`.

    Attributes:
        is_sparse: Whether the format may omit an image in which nothing was found. Otherwise an
            image without an entry was not inspected.
        boxes_wires: Whether wires are among the boxes, as in COCO results.
    """

    name: str
    wires: dict[int, WirePrediction] = field(default_factory=dict)
    boxes: dict[int, list[ScoredBox]] = field(default_factory=dict)
    is_sparse: bool = False
    boxes_wires: bool = False


def read_mask_directory(
    name: str, template: MaskFile, labels: Labels, diagnostics: Diagnostics
) -> PredictionSet:
    """Pair the masks under the directory `template.path`, which are read with its settings."""
    paths = find_images(template.path)
    if not paths:
        raise UsageError(f'{template.path} has neither a results.jsonl nor masks')
    # Beside a PNG of the same stem, a JPEG is the image or its overlay.
    masked_stems = {path.with_suffix('') for path in paths if path.suffix.lower() == '.png'}
    names = {
        path: path.relative_to(template.path).as_posix()
        for path in paths
        if path.suffix.lower() == '.png' or path.with_suffix('') not in masked_stems
    }
    pairs = pair_names(labels.list_names(), names)
    report_unpaired(name, names, pairs.values(), labels, diagnostics)
    wires = {index: WirePrediction(replace(template, path=path)) for index, path in pairs.items()}
    return PredictionSet(name, wires, is_sparse=True)


def read_run_records(
    name: str, directory: Path, records: Sequence[Record], labels: Labels, diagnostics: Diagnostics
) -> PredictionSet:
    """Pair the records of an output directory of `run` or `fit`: by path, content, and name."""
    pairs = _pair_by_file(directory, records, labels)
    used = set(pairs.values())
    image_names = {i: x for i, x in labels.list_names().items() if i not in pairs}
    names = {position: record['image'] for position, record in enumerate(records)}
    name_pairs = pair_names(image_names, {i: x for i, x in names.items() if i not in used})
    if unverified := [
        labels.images[index].name
        for index, position in name_pairs.items()
        if labels.images[index].path and 'content_hash' in records[position]
    ]:
        diagnostics.add_notice(
            name,
            f'paired {format_count(len(unverified), "image")} by name only, such as '
            f'{unverified[0]}: the labeled file differs from the inspected one',
        )
    pairs |= name_pairs
    report_unpaired(name, names, pairs.values(), labels, diagnostics)

    result, failed_indices = PredictionSet(name), []
    for index, position in pairs.items():
        if 'error' in (record := records[position]):
            diagnostics.add_notice(name, f'{record["image"]} failed, so its objects are missed')
            failed_indices.append(index)
            continue
        lines, boxes = _scale_findings(record, labels.images[index])
        if 'lines' not in get_uninspected_kinds(record):
            result.wires[index] = WirePrediction(MaskFile(directory / record['mask']), lines=lines)
        if 'fittings' not in get_uninspected_kinds(record):
            result.boxes[index] = boxes
    if result.wires:
        result.wires.update({index: WirePrediction(lines=[]) for index in failed_indices})
    if result.boxes:
        result.boxes.update({index: [] for index in failed_indices})
    return result


def report_unpaired[Key](
    name: str,
    names: Mapping[Key, str],
    paired_keys: Iterable[Key],
    labels: Labels,
    diagnostics: Diagnostics,
) -> None:
    """Add a notice for predicted images without labels, or raise `UsageError` if all are such."""
    paired = set(paired_keys)
    if not (unpaired := [names[key] for key in names if key not in paired]):
        return
    if not paired:
        raise UsageError(
            f'{name} has no prediction for any labeled image: it has {unpaired[0]}, and the labels '
            f'have {labels.images[0].name}'
        )
    count = format_count(len(unpaired), 'image')
    diagnostics.add_notice(name, f'ignored {count} without labels, such as {unpaired[0]}')


def _pair_by_file(directory: Path, records: Sequence[Record], labels: Labels) -> dict[int, int]:
    positions_by_path = {
        (directory / source).resolve(): position
        for position, record in enumerate(records)
        if not record.get('source_replaced')
        for source in (record['source'], *record.get('copies', ()))
    }
    positions_by_hash = {x['content_hash']: i for i, x in enumerate(records) if 'content_hash' in x}
    pairs = {}
    for index, image in enumerate(labels.images):
        if not image.path:
            continue
        position = positions_by_path.get(image.path.resolve())
        if position is None and positions_by_hash:
            position = positions_by_hash.get(hash_file(image.path))
        if position is not None:
            pairs[index] = position
    return pairs


def _scale_findings(record: Record, image: LabeledImage) -> tuple[list[PowerLine], list[ScoredBox]]:
    """Return the findings at the size of the labeled image, which may be a resized copy."""
    size_wh = record['width'], record['height']
    scale_xy, prediction = (
        np.divide(image.size_wh or size_wh, size_wh),
        Prediction.from_record(record),
    )
    lines = [line.rescale(scale_xy) for line in prediction.lines]
    scale_x, scale_y = scale_xy.tolist()
    boxes = []
    for fitting in prediction.fittings:
        left, top, right, bottom = fitting.box_xyxy
        box_xywh = left * scale_x, top * scale_y, (right - left) * scale_x, (bottom - top) * scale_y
        boxes.append(ScoredBox(fitting.label, box_xywh, fitting.score))
    return lines, boxes
