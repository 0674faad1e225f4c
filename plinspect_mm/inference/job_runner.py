"""Bring the record and files of one image up to date."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from plinspect_mm.errors import BadImageError
from plinspect_mm.inference.jobs import IdFunction, Job
from plinspect_mm.inference.locations import update_location
from plinspect_mm.inference.migration import Version1Matcher
from plinspect_mm.inference.output_files import OUTPUT_TYPES, list_crop_names
from plinspect_mm.inference.parallelism import PixelBudget
from plinspect_mm.inference.record_log import FORMAT_VERSION
from plinspect_mm.inference.result_store import ResultStore, SupersededRecordError
from plinspect_mm.structures.class_names import select_defect_classes
from plinspect_mm.structures.power_line import draw_lines
from plinspect_mm.structures.prediction import KINDS, Kind, Prediction, Record, get_defect_classes
from plinspect_mm.utils.exif import read_camera_position, read_capture_time
from plinspect_mm.utils.hashing import hash_bytes, hash_values
from plinspect_mm.utils.image_io import read_image
from plinspect_mm.utils.notices import print_notice
from plinspect_mm.visualization.overlay import encode_crop, encode_mask, encode_overlays


@dataclass(frozen=True)
class ImageProcessor:
    """What a command does with each file. Threads share it.

    Attributes:
        predict: Takes a path and the kinds of finding to compute. Returns the findings, and the
            (H, W, 3) BGR image to draw them on, which is then modified.
        fingerprints: For each kind that it computes, a value that changes with the results.
        models: For each of those kinds, the entry of the record's `models`, without its date.
        get_id: Takes a source and its content hash, and returns the id of its record.
        max_workers: Limits the threads, if `get_id` decodes files and so escapes `PixelBudget`.
    """

    predict: Callable[[Path, list[Kind]], tuple[Prediction, np.ndarray]]
    fingerprints: Mapping[Kind, str]
    models: Mapping[Kind, dict[str, Any]]
    get_id: IdFunction = lambda _source, content_hash: content_hash
    max_workers: int | None = None


class JobRunner:
    """Runs the jobs of one call with `processor`, and saves the results in `store`."""

    def __init__(self, store: ResultStore, processor: ImageProcessor) -> None:
        self._store, self._processor = store, processor
        self._version_1_matcher = Version1Matcher(store)
        self._pixel_budget = PixelBudget()

    def find_current_record(self, job: Job) -> Record | None:
        """Return the record of `job`, if nothing in it needs to change. It reads no image."""
        record = job.find_unchanged_record(self._store)
        if not record or self._list_stale_kinds(record):
            return None
        return record if self._relocate_record(record, job) == record else None

    def run_job(self, job: Job, blocking: bool) -> Record:
        """Return the stored record of `job`, which has `error` if the image cannot be used.

        Raises:
            filelock.Timeout: `blocking` is false, and another process is running the job.
        """
        store = self._store
        with store.claim_key(job.relative_path, blocking):
            try:
                if 'error' in job.source.details:
                    raise BadImageError(job.source.details['error'])
                store.refresh()
                image_id, _ = job.resolve_identity(store, self._processor.get_id)
                with store.claim_key(image_id):
                    return self._update_record(job, image_id)
            except BadImageError as error:
                for failed in (*job.copies, job):
                    print_notice(failed.source.path, str(error))
                    location = failed.get_location() | {'error': str(error)}
                    location.pop('copies', None)
                    record = store.save_error(location)
                return record

    def _update_record(self, job: Job, image_id: str) -> Record:
        with self._store.synchronize():
            previous = self._store.log.records.get(image_id)
        try:
            if kinds := self._list_stale_kinds(previous):
                with self._pixel_budget.reserve_image(job.source.path):
                    return self._inspect_image(job, previous, kinds)
            assert previous
            record = self._relocate_record(previous, job)
            return previous if record == previous else self._store.save_record(record, previous)
        except SupersededRecordError:
            return self._update_record(job, image_id)

    def _list_stale_kinds(self, record: Record | None) -> list[Kind]:
        fingerprints = self._processor.fingerprints
        # Only inspecting lines can restore a deleted mask.
        keys = [key for key in OUTPUT_TYPES if key != 'mask' or 'lines' in fingerprints]
        if not record:
            return list(fingerprints)
        names = [record[key] for key in keys]
        names += list_crop_names(record) if 'fittings' in fingerprints else []
        if not all((self._store.path / name).exists() for name in names):
            return list(fingerprints)
        return [
            kind for kind in fingerprints if record['inspected'].get(kind) != fingerprints[kind]
        ]

    def _relocate_record(self, record: Record, job: Job) -> Record:
        location = job.get_location() | {'file_state': job.file_state}
        return update_location(self._store, record, location)

    def _inspect_image(self, job: Job, previous: Record | None, kinds: list[Kind]) -> Record:
        assert job.identity
        path, (image_id, content_hash) = job.source.path, job.identity
        prediction, image = self._processor.predict(path, kinds)
        record = {
            'version': FORMAT_VERSION,
            'id': image_id,
            **job.get_location(),
            'width': image.shape[1],
            'height': image.shape[0],
            'content_hash': content_hash,
            'pixel_hash': hash_bytes(np.ascontiguousarray(image).data),
            'file_state': job.file_state,
        }
        if position := read_camera_position(path, on_notice=partial(print_notice, path)):
            record['camera_position'] = position
        if capture_time := read_capture_time(path):
            record['capture_time'] = capture_time.isoformat(timespec='seconds')

        duplicates: list[Record] = []
        previous = previous or self._find_same_pixels(record)
        if not previous:
            previous, duplicates = self._version_1_matcher.find_records(path, image, record)
        if previous:
            relocated = self._relocate_record(previous, job)
            relocated.pop('camera_position', None)
            relocated.pop('capture_time', None)
            record.pop('copies', None)
            record = relocated | record
        record |= self._merge_findings(previous, prediction, kinds)
        record['fingerprint'] = hash_values(content_hash, record['inspected'])

        images = {}
        mask: np.ndarray | None
        if 'lines' in record['inspected'] and 'lines' not in kinds:
            mask = self._read_stored_mask(record)
        else:
            mask = prediction.mask if 'lines' in kinds else np.zeros(image.shape[:2], bool)
            assert mask is not None
            images['mask'] = encode_mask(mask)
        defect_classes = get_defect_classes(record)
        crops = {
            index: encode_crop(image, fitting['box'])
            for index, fitting in enumerate(record['fittings'])
            if select_defect_classes([fitting['label']], defect_classes)
        }
        images |= encode_overlays(image, Prediction.from_record(record, mask), defect_classes)
        return self._store.save_record(
            record, previous, images, crops=crops, stem=job.stem, duplicates=duplicates
        )

    def _find_same_pixels(self, record: Record) -> Record | None:
        """Return the record of this file before its metadata was edited, as by geotagging."""
        with self._store.lock:
            candidates = self._store.log.find_by_source(record['source'])
        for other in candidates:
            if all(other.get(key) == record[key] for key in ('pixel_hash', 'width')):
                return other
        return None

    def _merge_findings(
        self, previous: Record | None, prediction: Prediction, kinds: list[Kind]
    ) -> Record:
        """Return the findings of `kinds` from `prediction`, and the others from `previous`."""
        new_findings = prediction.to_record()
        merged: Record = {kind: [] for kind in KINDS} | {
            'inspected': {},
            'models': {},
            'uncertainty': {},
        }
        for kind in KINDS:
            if kind in kinds:
                merged[kind] = new_findings[kind]
                merged['inspected'][kind] = self._processor.fingerprints[kind]
                merged['models'][kind] = self._processor.models[kind] | {'date': str(date.today())}
            elif previous and kind in previous['inspected']:
                merged[kind] = previous[kind]
                merged['inspected'][kind] = previous['inspected'][kind]
                for key in ('models', 'uncertainty'):
                    if kind in previous.get(key, ()):
                        merged[key][kind] = previous[key][kind]
        if 'fittings' in kinds and prediction.uncertainty is not None:
            merged['uncertainty']['fittings'] = prediction.uncertainty
        return merged

    def _read_stored_mask(self, record: Record) -> np.ndarray:
        """Return the mask to draw for lines that are kept: their file, or else their outlines."""
        try:
            mask = read_image(self._store.path / record['mask'])[..., 0] > 0
            if mask.shape == (record['height'], record['width']):
                return mask
        except BadImageError:
            pass
        return draw_lines(Prediction.from_record(record).lines, (record['width'], record['height']))
