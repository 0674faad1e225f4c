"""`plinspect fit`: fit lines to the mask files of any model."""

import time
from collections.abc import Iterable
from functools import lru_cache, partial
from pathlib import Path

import cv2
import numpy as np

from plinspect_mm.annotations.mask_io import read_mask
from plinspect_mm.errors import UsageError
from plinspect_mm.geometry.cdgfa import FitSettings
from plinspect_mm.inference import PostProcessor, ResultStore, Summary
from plinspect_mm.inference.batch import process_sources
from plinspect_mm.inference.job_runner import ImageProcessor
from plinspect_mm.inference.sources import Source, find_sources
from plinspect_mm.paths import AnyPath
from plinspect_mm.structures.prediction import Kind, Prediction
from plinspect_mm.utils.concurrency import MAX_WORKERS
from plinspect_mm.utils.file_search import IMAGE_SUFFIXES
from plinspect_mm.utils.hashing import hash_values


def fit(
    masks: AnyPath | Iterable[AnyPath],
    out: AnyPath,
    *,
    preset: str = 'default',
    threshold: float | None = None,
) -> Summary:
    """Run CDGFA on mask files, and write the same outputs as `run`.

    Args:
        masks: Files, and directories to search.
        preset: 'default' or 'paper'.
        threshold: Pixel values above it are wire. By default it is inferred for each file.

    Returns:
        The record of each mask. A file that cannot be read gets a record with `error`.
    """
    start_time = time.perf_counter()
    try:
        post_processor = PostProcessor(FitSettings.from_preset(preset))
    except ValueError as error:
        raise UsageError(str(error)) from error
    store = ResultStore(Path(out))
    sources, skipped = find_sources(masks, IMAGE_SUFFIXES, store.path)
    # `get_id` and then `predict` read the same file.
    read_scores = lru_cache(2 * MAX_WORKERS)(partial(read_mask, threshold=threshold))
    is_blank_by_hash: dict[str, bool] = {}

    def get_id(source: Source, content_hash: str) -> str:
        # The blank masks of different images are identical files, so their names identify them.
        if content_hash not in is_blank_by_hash:
            is_blank_by_hash[content_hash] = not read_scores(source.path).any()
        is_blank = is_blank_by_hash[content_hash]
        return hash_values(content_hash, source.name) if is_blank else content_hash

    def predict(path: Path, _kinds: list[Kind]) -> tuple[Prediction, np.ndarray]:
        scores = read_scores(path)
        image = cv2.cvtColor((scores * np.uint8(255)).astype(np.uint8), cv2.COLOR_GRAY2BGR)
        return post_processor(Prediction(wire_scores=scores)), image

    model = {'name': f'CDGFA ({preset}) on mask files', **post_processor.describe_settings('lines')}
    fingerprint = hash_values(post_processor, threshold)
    processor = ImageProcessor(
        predict, {'lines': fingerprint}, {'lines': model}, get_id, MAX_WORKERS
    )
    records = process_sources(sources, store, processor)
    return Summary(records, store.log.path, time.perf_counter() - start_time, skipped)
