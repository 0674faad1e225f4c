"""Process a list of sources in parallel, and finalize the output directory."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

import filelock
import numpy as np
from tqdm import tqdm

from plinspect_mm.inference.findings_index import FindingsIndex
from plinspect_mm.inference.frame_extraction import MOTION_NAME
from plinspect_mm.inference.job_runner import ImageProcessor, JobRunner
from plinspect_mm.inference.jobs import Job, create_jobs, merge_copies
from plinspect_mm.inference.locations import (
    detach_replaced_sources,
    find_obsolete_errors,
)
from plinspect_mm.inference.object_tracking import assign_object_ids, get_frame_index
from plinspect_mm.inference.parallelism import count_workers
from plinspect_mm.inference.record_log import get_error_id
from plinspect_mm.inference.report_files import prepare_directory, write_reports
from plinspect_mm.inference.result_store import ResultStore
from plinspect_mm.inference.sources import Source
from plinspect_mm.structures.prediction import KINDS, Record
from plinspect_mm.utils.hashing import hash_values
from plinspect_mm.version import __version__

_OBJECT_PREFIX_LENGTH = 8
_MAX_QUEUED_JOBS = 512


def process_sources(
    sources: Sequence[Source], store: ResultStore, processor: ImageProcessor
) -> list[Record]:
    """Update the record and files of each source, and the reports. A bad image does not stop it.

    Processes with the same store share the work. Each runs the jobs that no other has claimed,
    and then waits for the rest, or runs them if their process died.

    Returns:
        One record for each source.
    """
    fingerprints = {
        kind: hash_values(__version__, fingerprint)
        for kind, fingerprint in processor.fingerprints.items()
    }
    with store.synchronize():
        prepare_directory(store)
        runner = JobRunner(store, replace(processor, fingerprints=fingerprints))
    all_jobs = create_jobs(sources, store)
    jobs = merge_copies(all_jobs, store, processor.get_id)

    records: dict[str, Record] = {}  # by the job's relative path
    with store.synchronize():
        new_jobs = [job for job in jobs if not job.find_unchanged_record(store)]
        stems = store.assign_stems([job.source.name for job in new_jobs])
    for job, stem in zip(new_jobs, stems, strict=True):
        job.stem = stem
    for job in jobs:
        if record := runner.find_current_record(job):
            _add_record(records, job, record)
    try:
        pending = [job for job in jobs if job.relative_path not in records]
        _run_jobs(pending, runner, records, processor.max_workers or count_workers())
    finally:
        ordered = [records[job.relative_path] for job in all_jobs if job.relative_path in records]
        with store.synchronize():
            _finalize_directory(store, ordered)
    return [_copy_findings(record, store.log.records.get(record['id'])) for record in ordered]


def _run_jobs(
    jobs: Sequence[Job], runner: JobRunner, records: dict[str, Record], worker_count: int
) -> None:
    def try_job(job: Job, blocking: bool) -> Record | None:
        try:
            return runner.run_job(job, blocking)
        except filelock.Timeout:
            return None

    pool = ThreadPoolExecutor(worker_count)
    try:
        with tqdm(total=len(jobs), unit='image', leave=False, disable=None) as progress:
            for blocking in (False, True):
                pending = [job for job in jobs if job.relative_path not in records]
                results = pool.map(
                    partial(try_job, blocking=blocking), pending, buffersize=_MAX_QUEUED_JOBS
                )
                for job, record in zip(pending, results, strict=True):
                    if record:
                        _add_record(records, job, record)
                        progress.update()
    finally:
        pool.shutdown(cancel_futures=True)


def _add_record(records: dict[str, Record], job: Job, record: Record) -> None:
    """Add `record` for `job`, and a view of it with their own location for its copies."""
    records[job.relative_path] = record
    for copy in job.copies:
        records[copy.relative_path] = record | copy.get_location()
        if 'error' in record:
            records[copy.relative_path]['id'] = get_error_id(copy.relative_path)


def _finalize_directory(store: ResultStore, records: list[Record]) -> None:
    store.log.reload()  # a compacted file can reuse the inode, and so look merely appended to
    ids_by_source = {record['source']: record['id'] for record in records if 'error' not in record}
    detach_replaced_sources(store, ids_by_source)
    _update_object_ids(store, records)
    store.compact((record['id'] for record in records), find_obsolete_errors(store, records))
    write_reports(store, FindingsIndex(store.path, store.log))


def _update_object_ids(store: ResultStore, records: list[Record]) -> None:
    """Track the objects through all stored frames of each video that `records` has a frame of."""

    def get_directory(record: Record) -> PurePosixPath | None:
        path = PurePosixPath(record['source'])
        return path.parent if 'video' in record and path.stem.isdecimal() else None

    frames_by_directory: dict[PurePosixPath | None, list[Record]] = defaultdict(list)
    for record in store.log.records.values():
        frames_by_directory[get_directory(record)].append(record)
    for directory in filter(None, dict.fromkeys(map(get_directory, records))):
        if not (motion_path := store.path / directory / MOTION_NAME).exists():
            continue
        frames = sorted(frames_by_directory[directory], key=get_frame_index)
        prefix = directory.name.rpartition('-')[2][:_OBJECT_PREFIX_LENGTH]
        for record in assign_object_ids(frames, np.load(motion_path), prefix):
            if record != store.log.records[record['id']]:
                store.log.append(record)


def _copy_findings(record: Record, stored: Record | None) -> Record:
    """Return `record` with the findings of `stored`, which have the final object ids."""
    return record | {kind: stored[kind] for kind in KINDS if stored and kind in stored}
