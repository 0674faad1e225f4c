"""Score the boxes of several predictions, with classes matched by name."""

from collections.abc import Mapping, Sequence

import numpy as np

from plinspect_mm.annotations import Diagnostics
from plinspect_mm.annotations.annotated_image import IGNORE_CLASS
from plinspect_mm.evaluation.functional.box_analysis import analyze_boxes
from plinspect_mm.evaluation.functional.box_scores import (
    BoxEvaluator,
    GroundTruthBoxes,
    PredictedBoxes,
)
from plinspect_mm.evaluation.offline.labels import LabeledImage, Labels
from plinspect_mm.evaluation.offline.predictions import PredictionSet
from plinspect_mm.evaluation.offline.results import BoxResults
from plinspect_mm.structures.class_names import normalize_class_name

_MAX_UNTRUNCATED_SCORE = 0.1  # evaluation settings keep scores down to 0.05 or less


def score_boxes(
    labels: Labels,
    indices: Sequence[int],
    sets: Sequence[PredictionSet],
    renames: Mapping[str, str],
    diagnostics: Diagnostics,
) -> BoxResults | None:
    """Score the labeled images at `indices`, or return None if they have no object to score.

    Args:
        renames: The labels' class name for a predicted one.
    """
    images = [labels.images[index] for index in indices]
    present = {x.class_name for image in images for x in image.objects if not x.is_crowd}
    if not all(x.boxes_wires for x in sets):
        present.difference_update(labels.wire_classes)
    if not (classes := [name for name in labels.classes if name in present]):
        return None
    evaluator = BoxEvaluator(_collect_ground_truth(images, classes), classes, len(images))
    analyses = {
        x.name: analyze_boxes(
            evaluator, _collect_predictions(x, indices, classes, renames, diagnostics)
        )
        for x in sets
    }
    return BoxResults(images, evaluator, analyses)


def _collect_ground_truth(images: Sequence[LabeledImage], classes: list[str]) -> GroundTruthBoxes:
    labels_by_name = {name: [label] for label, name in enumerate(classes)}
    labels_by_name[IGNORE_CLASS] = list(range(len(classes)))
    rows = np.array(
        [
            (index, label, *x.box_xywh, x.area, x.is_crowd or x.class_name == IGNORE_CLASS)
            for index, image in enumerate(images)
            for x in image.objects
            for label in labels_by_name.get(x.class_name, ())
        ],
        float,
    )
    image_indices, labels = rows.T[:2].astype(int)
    return GroundTruthBoxes(image_indices, labels, rows[:, 2:6], rows[:, 6], rows[:, 7] > 0)


def _collect_predictions(
    predictions: PredictionSet,
    indices: Sequence[int],
    classes: list[str],
    renames: Mapping[str, str],
    diagnostics: Diagnostics,
) -> PredictedBoxes:
    boxes = [
        (i, box) for i, index in enumerate(indices) for box in predictions.boxes.get(index, ())
    ]
    known_labels = {normalize_class_name(name): label for label, name in enumerate(classes)}
    new_keys = {normalize_class_name(x): normalize_class_name(y) for x, y in renames.items()}
    keys = {name: normalize_class_name(name) for name in {box.class_name for _, box in boxes}}
    labels = {name: known_labels.get(new_keys.get(key, key), -1) for name, key in keys.items()}
    rows = np.array([(i, labels[x.class_name], *x.box_xywh, x.score) for i, x in boxes], float)
    rows = rows.reshape(-1, 7)

    def add_notice(message: str) -> None:
        diagnostics.add_notice(predictions.name, message)

    if unlabeled := sorted(name for name, label in labels.items() if label < 0):
        add_notice(f'ignored its boxes of classes that are not labeled: {", ".join(unlabeled)}')
    if absent := [name for label, name in enumerate(classes) if label not in labels.values()]:
        add_notice(
            f'no box is predicted for {", ".join(absent)}, so AP is 0 there. Leave a class out '
            'with --classes, or map another name to it with --rename'
        )
    if boxes and (min_score := rows[:, 6].min()) > _MAX_UNTRUNCATED_SCORE:
        add_notice(
            f'its lowest box score is {min_score:.3g}. A score threshold cuts the precision-recall '
            'curves short, which lowers AP and hides lower thresholds. For whole curves, use '
            '`run --only fittings --min-score 0`'
        )
    rows = rows[rows[:, 1] >= 0]
    image_indices, box_labels = rows.T[:2].astype(int)
    return PredictedBoxes(image_indices, box_labels, rows[:, 2:6], rows[:, 6])
