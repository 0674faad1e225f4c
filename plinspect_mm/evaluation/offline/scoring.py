"""Score several predictions on the same images, and compare them."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from plinspect_mm.annotations import Diagnostics
from plinspect_mm.errors import UsageError
from plinspect_mm.evaluation.functional.box_bootstrap import resample_box_scores
from plinspect_mm.evaluation.functional.box_scores import BOX_PREFIX
from plinspect_mm.evaluation.functional.wire_counts import WIRE_PREFIX, resample_wire_scores
from plinspect_mm.evaluation.offline.box_scoring import score_boxes
from plinspect_mm.evaluation.offline.labels import Labels
from plinspect_mm.evaluation.offline.predictions import PredictionSet
from plinspect_mm.evaluation.offline.results import BoxResults, Difference, Evaluation, WireResults
from plinspect_mm.evaluation.offline.wire_scoring import score_wires
from plinspect_mm.utils.notices import format_count

RESAMPLE_COUNT = 1000


def score_predictions(
    sets: Sequence[PredictionSet],
    labels: Labels,
    output_directory: Path,
    *,
    skip_missing: bool,
    renames: Mapping[str, str],
    diagnostics: Diagnostics,
) -> Evaluation:
    """Score each kind of object that both the labels and a prediction have.

    Raises:
        UsageError: A prediction has no such kind.
    """
    wires = boxes = None
    # Labels without any object are negatives, on which false wires can still be counted.
    if (labels.wire_classes or not labels.classes) and (wire_sets := [x for x in sets if x.wires]):
        indices = _select_images(labels, wire_sets, 'wires', skip_missing, diagnostics)
        wires = score_wires(labels, indices, wire_sets, diagnostics)
    box_sets = [
        x for x in sets if x.boxes and (x.boxes_wires or labels.classes != labels.wire_classes)
    ]
    if box_sets:
        indices = _select_images(labels, box_sets, 'boxes', skip_missing, diagnostics)
        boxes = score_boxes(labels, indices, box_sets, renames, diagnostics)

    scores: dict[str, dict[str, float]] = {x.name: {} for x in sets}
    for results in (wires, boxes):
        for name, metrics in results.summarize_scores().items() if results else ():
            scores[name] |= metrics
    for unscored in (x for x in sets if not scores[x.name]):
        kinds = ' and '.join(kind for kind in ('wires', 'boxes') if getattr(unscored, kind))
        raise UsageError(
            f'{unscored.name} has {kinds or "no results"} for the labeled images, which have no '
            f'such object. Of their classes {labels.classes}, the wires are {labels.wire_classes}'
        )
    differences = [
        difference
        for prefix, samples in _resample_scores(wires, boxes)
        for difference in _compare_samples(prefix, samples, scores)
    ]
    return Evaluation(output_directory, scores, differences, wires, boxes, diagnostics)


def _select_images(
    labels: Labels,
    sets: Sequence[PredictionSet],
    kind: Literal['wires', 'boxes'],
    skip_missing: bool,
    diagnostics: Diagnostics,
) -> list[int]:
    """Return the indices of the images on which all of `sets` are scored."""
    splits = {labels.images[index].split for x in sets for index in getattr(x, kind)}
    candidates = [index for index, image in enumerate(labels.images) if image.split in splits]
    if other_splits := sorted({str(x.split) for x in labels.images if x.split not in splits}):
        diagnostics.add_notice(kind, f'left out the splits without predictions: {other_splits}')
    selected = set(candidates)
    for predictions in sets:
        if not (missing := [x for x in candidates if x not in getattr(predictions, kind)]):
            continue
        outcome = 'scored as empty. --skip-missing leaves them out'
        if skip_missing or not predictions.is_sparse:
            outcome = 'left out'
            selected.difference_update(missing)
        diagnostics.add_notice(
            predictions.name,
            f'no result for the {kind} of {format_count(len(missing), "labeled image")}, such as '
            f'{labels.images[missing[0]].name}: {outcome}',
        )
    if not selected:
        raise UsageError(f'No labeled image has a result for its {kind} in every prediction')
    return sorted(selected)


def _resample_scores(
    wires: WireResults | None, boxes: BoxResults | None
) -> Iterator[tuple[str, dict[str, dict[str, np.ndarray]]]]:
    """Yield a metric prefix and each prediction's resampled scores. All share the resamples."""
    if wires and len(wires.counts) > 1:
        weights = _draw_resamples(len(wires.images))
        yield (
            WIRE_PREFIX,
            {name: resample_wire_scores(x, weights) for name, x in wires.counts.items()},
        )
    if boxes and len(boxes.analyses) > 1:
        weights = _draw_resamples(len(boxes.images))
        yield (
            BOX_PREFIX,
            {
                name: resample_box_scores(boxes.evaluator, analysis.predicted, weights)
                for name, analysis in boxes.analyses.items()
            },
        )


def _draw_resamples(image_count: int) -> np.ndarray:
    probabilities = np.full(image_count, 1 / image_count)
    return np.random.default_rng(0).multinomial(image_count, probabilities, RESAMPLE_COUNT)


def _compare_samples(
    prefix: str,
    samples: Mapping[str, Mapping[str, np.ndarray]],
    scores: Mapping[str, Mapping[str, float]],
) -> Iterator[Difference]:
    baselines: dict[str, str] = {}
    for name, values_by_key in samples.items():
        for key, values in values_by_key.items():
            baseline, metric = baselines.setdefault(key, name), f'{prefix}/{key}'
            # A resample may lack every object of a class or size.
            differences = values - samples[baseline][key]
            if baseline != name and not np.isnan(differences).all():
                low, high = np.nanpercentile(differences, [2.5, 97.5]).tolist()
                difference = scores[name][metric] - scores[baseline][metric]
                yield Difference(name, baseline, metric, difference, low, high)
