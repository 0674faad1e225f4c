"""`plinspect evaluate`: score stored predictions against labels."""

import math
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path

from plinspect_mm.annotations import AnnotationIndex, Diagnostics
from plinspect_mm.annotations.validation import DEFAULT_LINE_WIDTH
from plinspect_mm.errors import UsageError
from plinspect_mm.evaluation.offline.coco_results import read_coco_results
from plinspect_mm.evaluation.offline.label_reading import load_labels
from plinspect_mm.evaluation.offline.labels import Labels
from plinspect_mm.evaluation.offline.mask_files import MaskFile
from plinspect_mm.evaluation.offline.predictions import (
    PredictionSet,
    read_mask_directory,
    read_run_records,
)
from plinspect_mm.evaluation.offline.results import Evaluation
from plinspect_mm.evaluation.offline.scoring import score_predictions
from plinspect_mm.inference.record_log import RESULTS_NAME, RecordLog
from plinspect_mm.inference.reviewed_labels import read_labels
from plinspect_mm.inference.sources import AnyPath, list_paths
from plinspect_mm.visualization.evaluation.files import check_output_directory, write_evaluation


def evaluate(
    predictions: AnyPath | Iterable[AnyPath],
    labels: AnyPath,
    out: AnyPath,
    *,
    label_format: str | None = None,
    classes: Sequence[str] = (),
    rename: Mapping[str, str] | Iterable[tuple[str, str]] = (),
    skip_missing: bool = False,
    threshold: float | None = None,
    wire_value: int | None = None,
    line_width: float = DEFAULT_LINE_WIDTH,
) -> Evaluation:
    """Score the predictions of any models, and write tables and a page to `out`.

    Args:
        predictions: Output directories of `run` or `fit`, directories of masks, or COCO results
            files. The others are compared with the first.
        labels: Anything that `convert` reads.
        label_format: `labelme`, `coco`, `voc`, `yolo` or `masks`. Detected by default.
        classes: The labeled classes to score. By default, all.
        rename: The labels' class name for each predicted name that differs from it.
        skip_missing: Leave out images without a mask or COCO entry. By default they are empty.
        threshold: In a directory of masks, pixel values above it are wire. Inferred by default.
        wire_value: The gray level or palette index of wires, in masks of several classes.
        line_width: The stroke width in pixels of labeled lines whose file gives none.

    Returns:
        The scores, their differences and the notices. `failed` counts what could not be read.

    Raises:
        UsageError: Nothing can be scored. The message includes the notices so far.
    """
    paths, labels_path = list(map(Path, list_paths(predictions))), Path(labels).resolve()
    if not paths:
        raise UsageError('Expected at least one prediction, got none')
    for path in (*paths, labels_path):
        if not path.exists():
            raise UsageError(f'{path} does not exist')
    if not 0 < line_width < math.inf:
        raise UsageError(f'--line-width must be positive, got {line_width}')
    if threshold is not None and wire_value is not None:
        raise UsageError('--threshold and --wire-value exclude each other')
    check_output_directory(Path(out))

    diagnostics = Diagnostics()
    # Images that are embedded in label files are extracted there, and drawn on the page.
    with tempfile.TemporaryDirectory(prefix='plinspect-') as scratch_directory:
        try:
            index = AnnotationIndex(labels_path, Path(scratch_directory))
            ground_truth = load_labels(
                read_labels, index, label_format, classes, line_width, diagnostics
            )
            sets = [
                _read_predictions(
                    name, MaskFile(path, threshold, wire_value), ground_truth, diagnostics
                )
                for name, path in zip(_name_predictions(paths), paths, strict=True)
            ]
            result = score_predictions(
                sets,
                ground_truth,
                Path(out),
                skip_missing=skip_missing,
                renames=dict(rename),
                diagnostics=diagnostics,
            )
        except UsageError as error:
            raise UsageError('\n'.join([str(error), *diagnostics.format_report()])) from error
        write_evaluation(result)
    return result


def _read_predictions(
    name: str, source: MaskFile, labels: Labels, diagnostics: Diagnostics
) -> PredictionSet:
    path = source.path.parent if source.path.name == RESULTS_NAME else source.path
    if (path / RESULTS_NAME).is_file():
        records = list(RecordLog(path).records.values())
        return read_run_records(name, path, records, labels, diagnostics)
    if path.is_dir():
        return read_mask_directory(name, source, labels, diagnostics)
    return read_coco_results(name, path, labels, diagnostics)


def _name_predictions(paths: Sequence[Path]) -> list[str]:
    """Return the fewest trailing path components that tell the predictions apart."""
    all_parts = [Path(os.path.normpath(path.absolute())).parts for path in paths]
    length = next(n for n in count(1) if len({x[-n:] for x in all_parts}) == len(set(all_parts)))
    names = [Path(*parts[-length:]).as_posix() for parts in all_parts]
    return [f'{x} ({i + 1})' if x in names[:i] else x for i, x in enumerate(names)]
