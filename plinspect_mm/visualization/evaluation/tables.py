"""The rows of the CSV files of an evaluation."""

from collections import defaultdict
from typing import Any

import numpy as np

from plinspect_mm.evaluation.functional.wire_scores import compute_scores
from plinspect_mm.evaluation.offline.results import BoxResults, Evaluation

type Row = dict[str, Any]

BOX_COUNT_NAMES = ('true_positives', 'false_positives', 'missed')


def list_image_rows(evaluation: Evaluation) -> list[Row]:
    """Return one row per image and prediction."""
    rows: dict[tuple[int, str], Row] = defaultdict(dict)
    if wires := evaluation.wires:
        for name, all_counts in wires.counts.items():
            for image, counts in zip(wires.images, all_counts, strict=True):
                values = compute_scores(counts.pixels) | (
                    counts.lines._asdict() if counts.lines else {}
                )
                rows[id(image), name] |= {'image': image.name, 'prediction': name}
                rows[id(image), name] |= {f'wire/{key}': x for key, x in values.items()}
    if boxes := evaluation.boxes:
        for name in boxes.analyses:
            for image, outcomes in zip(boxes.images, count_box_outcomes(boxes, name), strict=True):
                values = dict(zip(BOX_COUNT_NAMES, outcomes.tolist(), strict=True))
                rows[id(image), name] |= {'image': image.name, 'prediction': name}
                rows[id(image), name] |= {f'boxes/{key}': x for key, x in values.items()}
    return sorted(rows.values(), key=lambda row: row['image'])


def count_box_outcomes(boxes: BoxResults, name: str) -> np.ndarray:
    """Return the (image count, 3) counts of `BOX_COUNT_NAMES` for the prediction `name`."""
    analysis = boxes.analyses[name]
    image_indices = (
        analysis.predicted.image_indices[analysis.true_positives],
        analysis.predicted.image_indices[analysis.false_positives],
        boxes.evaluator.gt.image_indices[analysis.missed],
    )
    return np.column_stack([np.bincount(x, minlength=len(boxes.images)) for x in image_indices])


def list_class_rows(boxes: BoxResults) -> list[Row]:
    """Return one row per class and prediction, with its best threshold."""
    return [
        {
            'class': class_name,
            'prediction': name,
            'objects': result.object_count,
            'AP50': result.ap50,
            'best_threshold': result.threshold,
            'precision': result.precision,
            'recall': result.recall,
            'F1': result.f1,
        }
        for class_name in boxes.evaluator.classes
        for name, analysis in boxes.analyses.items()
        for result in [analysis.classes[class_name]]
    ]
