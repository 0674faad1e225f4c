"""`plinspect run`: find wires and fittings in images and videos."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from plinspect_mm.apis.path_checks import check_checkpoint_path, check_config_path
from plinspect_mm.errors import UsageError
from plinspect_mm.inference import Predictor, ResultStore, Summary, load_predictors
from plinspect_mm.inference.batch import process_sources
from plinspect_mm.inference.frame_extraction import expand_videos, validate_overlap
from plinspect_mm.inference.job_runner import ImageProcessor
from plinspect_mm.inference.parallelism import count_session_threads
from plinspect_mm.inference.sources import VIDEO_SUFFIXES, find_sources, list_paths
from plinspect_mm.paths import AnyPath
from plinspect_mm.structures.prediction import KINDS, Kind, Prediction
from plinspect_mm.utils.file_search import IMAGE_SUFFIXES
from plinspect_mm.utils.image_io import read_image


def run(
    inputs: AnyPath | Iterable[AnyPath],
    out: AnyPath,
    *,
    only: Kind | None = None,
    min_score: float | None = None,
    config: AnyPath | Iterable[AnyPath] | None = None,
    checkpoint: AnyPath | Iterable[AnyPath] | None = None,
    device: str | None = None,
    overlap: float = 0.6,
    save_video: bool = False,
) -> Summary:
    """Find wires and fittings in images and videos, and write the results to `out`.

    Args:
        inputs: Files, and directories to search.
        out: The output directory. Its earlier results are kept until they are recomputed.
        only: Compute only 'lines' or only 'fittings'.
        min_score: The lowest score to report. By default, each model's own thresholds.
        config: The MMDetection config of each PyTorch checkpoint, in the same order.
        checkpoint: PyTorch checkpoints or files from `export`. Each replaces the shipped model for
            the kinds of finding that it predicts.
        device: By default a GPU, if one is usable.
        overlap: The fraction that consecutive inspected frames of a video have in common.
        save_video: Also write the overlays as MP4 files: one for each video, and one for all still
            images.

    Returns:
        The record of each input. A file that cannot be read gets a record with `error`.

    Raises:
        UsageError: An argument is invalid. Nothing has been written.
    """
    start_time = time.perf_counter()
    if only not in (None, *KINDS):
        raise UsageError(f"--only must be 'lines' or 'fittings', got {only!r}")
    if min_score is not None and not 0 <= min_score <= 1:
        raise UsageError(f'--min-score must be in [0, 1], got {min_score}')
    validate_overlap(overlap)
    store = ResultStore(Path(out))
    sources, skipped = find_sources(inputs, IMAGE_SUFFIXES | VIDEO_SUFFIXES, store.path)
    predictors = load_predictors(
        [only] if only else KINDS,
        configs=list(map(check_config_path, list_paths(config))),
        checkpoints=list(map(check_checkpoint_path, list_paths(checkpoint))),
        min_score=min_score,
        device=device,
        thread_count=count_session_threads(sources),
    )
    fingerprints = {kind: predictor.compute_fingerprint() for kind, predictor in predictors.items()}
    models = {kind: predictor.describe_model(kind) for kind, predictor in predictors.items()}
    processor = ImageProcessor(partial(_predict_file, predictors), fingerprints, models)
    records = process_sources(expand_videos(sources, store, overlap), store, processor)
    videos = []
    if save_video:
        from plinspect_mm.inference.annotated_video import save_annotated_videos  # imports PyAV

        videos = save_annotated_videos(store, records)
    return Summary(records, store.log.path, time.perf_counter() - start_time, skipped, videos)


def _predict_file(
    predictors: Mapping[Kind, Predictor], path: Path, kinds: list[Kind]
) -> tuple[Prediction, np.ndarray]:
    image = read_image(path)
    # One model may provide both kinds.
    results = {predictor: predictor(image) for predictor in {predictors[kind] for kind in kinds}}
    wires, boxes = (results[predictors[kind]] if kind in kinds else Prediction() for kind in KINDS)
    return replace(boxes, mask=wires.mask, lines=wires.lines), image
