"""An append-only JSON Lines file that several processes share, and that survives a kill."""

import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from plinspect_mm.errors import UsageError

type Entry = dict[str, Any]

_ENTRY_START = b'{"version"'


class JsonLinesLog(ABC):
    """Reads the file incrementally. Reading needs no lock; the caller of `append` holds one.

    Args:
        expected_content: Completes the error message "line N is not".
    """

    def __init__(self, path: Path, expected_content: str) -> None:
        self.path, self._expected_content = path, expected_content
        self._inode: int | None = None
        self.reload()

    @abstractmethod
    def _clear_entries(self) -> None:
        """Forget all entries, before the file is read from its start."""

    @abstractmethod
    def _add_entry(self, entry: Entry) -> None:
        """Take in one line. Raise `ValueError`, `KeyError` or `TypeError` if it is invalid."""

    def reload(self) -> None:
        """Read the whole file again."""
        self._reset()
        self.read_appended()

    def _reset(self) -> None:
        self._last_line, self._offset, self._line_count = b'', 0, 0
        self._clear_entries()

    def read_appended(self) -> None:
        """Read the lines that were appended since the last call, by any process."""
        if not self.path.exists():
            self._reset()
            return
        with self.path.open('rb') as file:
            file.seek(self._offset - len(self._last_line))
            # Compaction replaces the file, and may leave the last line read at the same offset.
            inode = self.path.stat().st_ino
            if inode != self._inode or file.read(len(self._last_line)) != self._last_line:
                self._reset()
                self._inode = inode
                file.seek(0)
            for line in file:
                if not self._load_line(line):
                    break
                self._last_line, self._offset = line, self._offset + len(line)
                self._line_count += line.endswith(b'\n')

    def _load_line(self, line: bytes) -> bool:
        """Return False for the partial line of a killed process, which `append` overwrites."""
        try:
            if line.strip():
                self._add_entry(json.loads(line))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            is_unfinished = isinstance(error, json.JSONDecodeError) and not line.endswith(b'\n')
            if is_unfinished and line.startswith(_ENTRY_START[: len(line)]):
                return False
            raise UsageError(
                f'{self.path}: line {self._line_count + 1} is not {self._expected_content}'
            ) from error
        return True

    def append(self, entry: Entry) -> None:
        """Append `entry`, unless it is the last line already. Call `read_appended` first."""
        line = encode_entry(entry)
        if line == self._last_line:
            return
        if self._offset and not self._last_line.endswith(b'\n'):
            line = b'\n' + line
        try:
            with self.path.open('ab') as file:
                file.truncate(self._offset)
                file.write(line)
        except OSError:  # a full disk accepts part of a line
            with self.path.open('ab') as file:
                file.truncate(self._offset)
            raise
        self.read_appended()


def encode_entry(entry: Entry) -> bytes:
    """Return the line of `entry`, with `version` as its first key."""
    return json.dumps({'version': entry['version']} | entry).encode() + b'\n'
