"""Score the wires of several predictions, image by image, on all cores."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from joblib import Parallel, delayed
from tqdm import tqdm

from plinspect_mm.annotations import AnnotationError, Diagnostics
from plinspect_mm.errors import BadImageError, UsageError
from plinspect_mm.evaluation.functional.wire_counts import WireCounts, count_wires
from plinspect_mm.evaluation.offline.labels import LabeledImage, Labels
from plinspect_mm.evaluation.offline.predictions import PredictionSet, WirePrediction
from plinspect_mm.evaluation.offline.results import WireResults
from plinspect_mm.utils.concurrency import CPU_COUNT

_MIN_PIXELS_PER_PROCESS = 3e8  # fewer take less time to score than a process takes to start


class _ImageOutcome(NamedTuple):
    counts: list[WireCounts]  # empty if the labels are unreadable
    errors: dict[int | None, str]  # by prediction index, or under None for the labels


def score_wires(
    labels: Labels, indices: Sequence[int], sets: Sequence[PredictionSet], diagnostics: Diagnostics
) -> WireResults:
    """Score the labeled images at `indices`. A missing or unreadable prediction is empty.

    Raises:
        UsageError: No labels, or no mask of some prediction, could be read.
    """
    jobs = [(labels.images[i], [x.wires.get(i, WirePrediction()) for x in sets]) for i in indices]
    pixel_count = len(sets) * sum(math.prod(image.size_wh or [0]) for image, _ in jobs)
    # Processes, since the PNG decoder and most of the thinning hold the interpreter lock.
    process_count = max(min(CPU_COUNT, int(pixel_count / _MIN_PIXELS_PER_PROCESS)), 1)
    outcomes = Parallel(process_count, return_as='generator')(
        delayed(_score_image)(*job, labels.wire_classes) for job in jobs
    )

    names = [x.name for x in sets]
    results = WireResults([], labels.wire_classes, {x: [] for x in names}, {x: [] for x in names})
    progress = tqdm(outcomes, total=len(jobs), unit='image', delay=2, leave=False, disable=None)
    error_counts = Counter[str]()
    for (image, predictions), (counts, errors) in zip(jobs, progress, strict=True):
        if None in errors:
            diagnostics.add_failure(image.name, f'not scored: {errors[None]}')
            continue
        results.images.append(image)
        for position, (name, prediction) in enumerate(zip(names, predictions, strict=True)):
            if position in errors:
                source = prediction.mask.path if prediction.mask else f'{name}: {image.name}'
                diagnostics.add_failure(source, f'scored as empty: {errors[position]}')
                prediction = _clear_prediction(prediction)
                error_counts[name] += 1
            results.predictions[name].append(prediction)
            results.counts[name].append(counts[position])
    for x in sets:
        if not results.images or error_counts[x.name] == len(x.wires):
            raise UsageError(f'No wires of {x.name} could be scored')
    return results


def _score_image(
    image: LabeledImage, predictions: Sequence[WirePrediction], wire_classes: Sequence[str]
) -> _ImageOutcome:
    try:
        cables = image.load_cables(wire_classes)
    except (AnnotationError, BadImageError) as error:
        return _ImageOutcome([], {None: str(error)})
    outcome = _ImageOutcome([], {})
    for position, prediction in enumerate(predictions):
        try:
            mask = prediction.load_mask(image)
        except (AnnotationError, BadImageError) as error:
            outcome.errors[position], prediction = str(error), _clear_prediction(prediction)
            mask = prediction.load_mask(image)
        outcome.counts.append(count_wires(mask, prediction.lines, cables))
    return outcome


def _clear_prediction(prediction: WirePrediction) -> WirePrediction:
    return WirePrediction(lines=None if prediction.lines is None else [])
