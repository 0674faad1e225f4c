"""The state that the tabs of one review share: the findings, and what changed since a revision."""

from pathlib import Path
from threading import Lock

from plinspect_mm.inference import FindingsIndex, ResultStore
from plinspect_mm.inference.report_files import (
    CSV_NAME,
    OBJECTS_NAME,
    POSITIONS_NAME,
    prepare_directory,
    update_reports,
)
from plinspect_mm.structures.findings import ImageFindings
from plinspect_mm.structures.prediction import Record
from plinspect_mm.visualization.page_data import JsonObject, build_page_data

_TABLE_NAMES = {name: name for name in (CSV_NAME, OBJECTS_NAME, POSITIONS_NAME)}


class ReviewSession:
    """Numbers the states of an output directory, and keeps its report files up to date.

    Threads may share an instance.
    """

    def __init__(self, directory: Path) -> None:
        self.index = FindingsIndex(directory)
        store = ResultStore(self.index.path)
        with store.synchronize():
            prepare_directory(store)  # repairs the paths of the originals, if the directory moved
        self._state_lock, self._write_lock = Lock(), Lock()
        self._revision = 0
        self._images: dict[str, ImageFindings] = {}
        self._image_revisions: dict[str, int] = {}
        self._failed: list[Record] = []
        self._file_names: set[str] | None = None
        self._report_names: dict[str, str] = {}
        self._written_revision: int | None = None
        self._advance_revision()

    def build_update(self, since_revision: int = -1) -> JsonObject | None:
        """Return the page data with the images that changed after `since_revision`, if any did."""
        self.index.refresh()
        self._advance_revision()
        with self._state_lock:
            revision, images, failed = self._revision, list(self._images.values()), self._failed
            changed = [item for item in images if self._image_revisions[item.id] > since_revision]
        if revision == since_revision:
            return None
        return build_page_data(images, failed, _TABLE_NAMES, changed) | {'revision': revision}

    def write_reports(self) -> None:
        """Rewrite the report files, unless this session wrote them and nothing changed since."""
        with self._write_lock:
            if (revision := self._advance_revision()) == self._written_revision:
                return
            self._report_names, self._written_revision = update_reports(self.index), revision

    def resolve_result_file(self, name: str) -> Path | None:
        """Return the up-to-date table, overlay, thumbnail or crop `name`, or else None."""
        if name in _TABLE_NAMES:
            self.write_reports()
            name = self._report_names[name]  # it differs if the user edited the file
        elif name not in self._get_file_names():
            return None
        path = (self.index.path / name).resolve()
        return path if path.is_relative_to(self.index.path) and path.is_file() else None

    def _advance_revision(self) -> int:
        """Start a new revision if the index differs from the last one. Return the current one."""
        with self._state_lock:
            images, failed = self.index.images, self.index.failed
            changed_ids = [key for key in images if images[key] is not self._images.get(key)]
            if changed_ids or list(images) != list(self._images) or failed != self._failed:
                self._revision += 1
                self._image_revisions |= dict.fromkeys(changed_ids, self._revision)
                self._images, self._failed, self._file_names = images, failed, None
            return self._revision

    def _get_file_names(self) -> set[str]:
        with self._state_lock:
            if self._file_names is None:
                self._file_names = {
                    name
                    for image in self._images.values()
                    for name in (
                        image.record['overlay'],
                        image.record.get('thumbnail'),
                        *(finding.crop for finding in image.findings),
                    )
                    if name
                }
            return self._file_names
