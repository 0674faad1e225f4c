"""A directory that several processes write to, with multi-file updates that survive a kill."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from filelock import FileLock

from plinspect_mm.errors import UsageError
from plinspect_mm.utils.atomic_write import write_atomically
from plinspect_mm.utils.hashing import hash_file, hash_values

HIDDEN_PREFIX = '.plinspect-'
LOCK_NAME = f'{HIDDEN_PREFIX}lock'
_JOURNAL_NAME = f'{HIDDEN_PREFIX}journal.json'


@dataclass(frozen=True)
class FileChange:
    """A write or, if `content` is None, a deletion.

    It is applied only if the file `name` is absent or still has `expected_hash`.
    """

    name: str
    content: bytes | None
    expected_hash: str | None


class AtomicDirectory:
    """Applies a list of changes completely, even if the process is killed in between.

    `begin_transaction` stages the files and then writes a journal. From then on, any process that
    holds `lock` can finish the transaction with `complete_transaction`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f'--out must be a directory, but {path} is a file')
        self.lock = FileLock(self.path / LOCK_NAME, poll_interval=0.005)

    def hash_existing(self, name: str) -> str | None:
        """Return the hash of the file `name`, or None if there is no such file."""
        try:
            return hash_file(self.path / name)
        except FileNotFoundError:
            return None

    def write_file(self, name: str, content: bytes) -> None:
        """Write one file atomically."""
        with write_atomically(self.path / name) as temporary_path:
            temporary_path.write_bytes(content)

    def begin_transaction(self, changes: Sequence[FileChange], payload: Any = None) -> None:
        """Stage `changes`, and write the journal with `payload`. The caller holds `lock`."""
        steps = []
        try:
            for index, change in enumerate(changes):
                staged_name = None if change.content is None else f'{HIDDEN_PREFIX}staged-{index}'
                steps.append((staged_name, change.name, change.expected_hash))
                if staged_name and change.content is not None:
                    (self.path / staged_name).write_bytes(change.content)
            self.write_journal(steps, payload)
        except OSError as error:  # return the space to a full disk
            for staged_name, _, _ in steps:
                if staged_name:
                    (self.path / staged_name).unlink(missing_ok=True)
            raise OSError(error.errno, error.strerror, str(self.path)) from error

    def write_journal(
        self, steps: Sequence[tuple[str | None, str, str | None]], payload: Any
    ) -> None:
        """Commit to `steps`: each a staged file (None to delete), its target and expected hash."""
        self.write_file(_JOURNAL_NAME, json.dumps([steps, payload]).encode())

    @contextmanager
    def complete_transaction(self) -> Iterator[Any]:
        """Apply the journal, if any, and yield its payload. The caller holds `lock`.

        The journal is deleted after the block, which must therefore be idempotent.
        """
        journal_path = self.path / _JOURNAL_NAME
        if not journal_path.exists():
            yield None
            return
        steps, payload = json.loads(journal_path.read_bytes())
        for staged_name, name, expected_hash in steps:
            if not (is_inner_path(name) and is_inner_path(staged_name or name)):
                raise UsageError(f'{journal_path} names a file outside {self.path}: delete it')
            self._apply_step(staged_name, name, expected_hash)
        yield payload
        journal_path.unlink()

    def _apply_step(self, staged_name: str | None, name: str, expected_hash: str | None) -> None:
        # The user may have edited the file between a kill and this call.
        is_unchanged = self.hash_existing(name) in (None, expected_hash)
        path = self.path / name
        if staged_name is None:
            if is_unchanged:
                path.unlink(missing_ok=True)
        elif (staged_path := self.path / staged_name).exists():
            if is_unchanged:
                path.parent.mkdir(parents=True, exist_ok=True)
                staged_path.replace(path)
            else:
                staged_path.unlink()

    @contextmanager
    def claim_key(self, key: str, blocking: bool = True) -> Iterator[None]:
        """Hold an inter-process lock on `key`. The system releases it if the process dies.

        Raises:
            filelock.Timeout: `blocking` is false and the key is already claimed.
        """
        path = self.path / f'{HIDDEN_PREFIX}claim-{hash_values(key)}'
        with FileLock(path, blocking=blocking):
            try:
                yield
            finally:
                with suppress(OSError):  # Windows cannot delete an open file
                    path.unlink()


def is_inner_path(name: str) -> bool:
    """Return whether `name` is a relative path that stays inside its base directory."""
    path = PurePath(name)
    return not path.anchor and '..' not in path.parts
