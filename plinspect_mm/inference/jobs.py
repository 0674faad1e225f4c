"""Group the sources of a run into jobs, one per distinct image."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from plinspect_mm.errors import BadImageError
from plinspect_mm.inference.locations import read_file_state
from plinspect_mm.inference.result_store import ResultStore
from plinspect_mm.inference.sources import Source, get_relative_path
from plinspect_mm.structures.prediction import Record
from plinspect_mm.utils.hashing import hash_file

_SAMPLE_BYTES = 4096

type IdFunction = Callable[[Source, str], str]


@dataclass
class Job:
    """One input file.

    Attributes:
        relative_path: The file's path relative to the output directory.
        file_state: The result of `read_file_state`, taken before the file is read.
        identity: The image's id and content hash, once they are known.
        copies: The other jobs of this run with the same id.
        stem: The stem reserved for its outputs, if the image turns out to be new.
    """

    source: Source
    relative_path: str
    file_state: str | None
    identity: tuple[str, str] | None = None
    copies: list[Job] = field(default_factory=list)
    stem: str | None = None

    def find_unchanged_record(self, store: ResultStore) -> Record | None:
        """Return the record made from this file, if its metadata has not changed since."""
        for record in store.log.find_by_source(self.relative_path):
            if self.file_state and record.get('file_state') == self.file_state:
                return record
        return None

    def resolve_identity(self, store: ResultStore, get_id: IdFunction) -> tuple[str, str]:
        """Return the id and content hash, and read the file only if no record has them."""
        if not self.identity:
            if record := self.find_unchanged_record(store):
                self.identity = record['id'], record['content_hash']
            else:
                try:
                    content_hash = hash_file(self.source.path)
                except OSError as error:
                    raise BadImageError(error.strerror) from error
                self.identity = get_id(self.source, content_hash), content_hash
        return self.identity

    def get_location(self) -> Record:
        """Return the keys of a record that say where its image is."""
        location = {'image': self.source.name, 'source': self.relative_path, **self.source.details}
        if self.copies:
            location['copies'] = sorted(copy.relative_path for copy in self.copies)
        return location


def create_jobs(sources: Sequence[Source], store: ResultStore) -> list[Job]:
    """Return one job for each source."""
    return [
        Job(source, get_relative_path(source.path, store.path), read_file_state(source.path))
        for source in sources
    ]


def merge_copies(jobs: Sequence[Job], store: ResultStore, get_id: IdFunction) -> list[Job]:
    """Return `jobs` without those that became `copies` of another.

    Only files with equal sizes and samples are hashed here. The others are hashed just before
    they are decoded, so that slow media is read once, and by one process.
    """
    readable = [job for job in jobs if job.file_state and 'error' not in job.source.details]
    copy_paths: set[Path] = set()
    for same_size in _find_groups(readable, lambda job: job.source.path.stat().st_size):
        for same_sample in _find_groups(same_size, lambda job: _read_sample(job.source.path)):
            for group in _find_groups(same_sample, lambda job: job.resolve_identity(store, get_id)):
                main = next((job for job in group if job.find_unchanged_record(store)), group[0])
                main.copies = [job for job in group if job is not main]
                copy_paths.update(job.source.path for job in main.copies)
    return [job for job in jobs if job.source.path not in copy_paths]


def _find_groups(jobs: Sequence[Job], get_key: Callable[[Job], object]) -> list[list[Job]]:
    """Return the groups of two or more jobs with equal keys."""
    groups = defaultdict(list)
    for job in jobs:
        try:
            groups[get_key(job)].append(job)
        except OSError, BadImageError:
            continue  # reported when the job runs
    return [group for group in groups.values() if len(group) > 1]


def _read_sample(path: Path) -> bytes:
    with path.open('rb') as file:
        file.seek(path.stat().st_size // 2)
        return file.read(_SAMPLE_BYTES)
