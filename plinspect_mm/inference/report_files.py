"""Write the files that summarize a whole output directory."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from plinspect_mm.inference.atomic_directory import FileChange
from plinspect_mm.inference.findings_index import FindingsIndex
from plinspect_mm.inference.locations import rebase_sources
from plinspect_mm.inference.migration import recover_staged_record
from plinspect_mm.inference.output_files import OutputFile, plan_write, print_edit_notice
from plinspect_mm.inference.result_store import ResultStore
from plinspect_mm.inference.version_1_outputs import (
    encode_version_1_csv,
    encode_version_1_geojson,
    is_version_1_page,
)
from plinspect_mm.utils.hashing import hash_bytes
from plinspect_mm.utils.notices import print_notice
from plinspect_mm.visualization import (
    encode_findings_csv,
    encode_objects_geojson,
    encode_positions_geojson,
    encode_report_page,
)
from plinspect_mm.visualization.page_data import build_page_data

CSV_NAME, PAGE_NAME = 'findings.csv', 'report.html'
POSITIONS_NAME, OBJECTS_NAME = 'camera-positions.geojson', 'findings.geojson'
_TABLE_ENCODERS = {
    CSV_NAME: encode_findings_csv,
    POSITIONS_NAME: encode_positions_geojson,
    OBJECTS_NAME: encode_objects_geojson,
}


def update_reports(index: FindingsIndex) -> dict[str, str]:
    """Refresh `index`, and rewrite the report files of its directory from it.

    Decisions can be made meanwhile. The directory may have moved, or be of format version 1.

    Returns:
        The name that each file has now, by its default name. They differ if the user edited one.
    """
    store = ResultStore(index.path)
    with store.synchronize():
        prepare_directory(store)
        index.refresh()
        return write_reports(store, index)


def prepare_directory(store: ResultStore) -> None:
    """Adopt a directory that has no state or was moved. Call it within `synchronize`."""
    if (state := store.read_state()) is None:
        state = {'directory': str(store.path), 'reports': _infer_report_state(store)}
        store.commit([store.plan_state_write(state)])
    recover_staged_record(store)
    if state['directory'] != str(store.path):
        rebase_sources(store, Path(state['directory']))
        store.commit([store.plan_state_write(state | {'directory': str(store.path)})])


def _infer_report_state(store: ResultStore) -> dict[str, Any]:
    """Return the names and checksums of the reports of a directory that does not store them."""
    if not store.log.path.exists():
        return {}
    index, records = FindingsIndex(store.path, store.log), list(store.log.records.values())
    contents = {name: encode(index.images.values()) for name, encode in _TABLE_ENCODERS.items()}
    contents[PAGE_NAME] = _encode_page(index, {name: name for name in _TABLE_ENCODERS})
    for name, content in (
        (CSV_NAME, encode_version_1_csv(records)),
        (POSITIONS_NAME, encode_version_1_geojson(records)),
    ):
        if store.hash_existing(name) == hash_bytes(content):
            contents[name] = content
    page_path = store.path / PAGE_NAME
    if page_path.is_file() and is_version_1_page(page := page_path.read_bytes(), records):
        contents[PAGE_NAME] = page
    return {name: asdict(OutputFile(name, hash_bytes(data))) for name, data in contents.items()}


def _encode_page(index: FindingsIndex, table_names: dict[str, str]) -> bytes:
    images = list(index.images.values())
    return encode_report_page(build_page_data(images, index.failed, table_names))


def write_reports(store: ResultStore, index: FindingsIndex) -> dict[str, str]:
    """Write the tables and the page, as `update_reports` does. Call it within `synchronize`."""
    state, images = store.read_state() or {}, index.images.values()
    for image in images:
        for name, error in image.edit_errors.items():
            print_notice(store.path / name, f'some of its edits are not applied: {error}')
    reports = dict(state.get('reports', {}))
    changes: list[FileChange] = []

    def plan_report(default_name: str, content: bytes) -> str:
        previous = OutputFile(**reports[default_name]) if default_name in reports else None
        output, writes = plan_write(store, default_name, previous, content)
        is_edited = not writes and store.hash_existing(output.name) != output.checksum
        if is_edited or output.name != default_name:
            print_edit_notice(store.path, default_name, output.name)
        reports[default_name] = asdict(output)
        changes.extend(writes)
        return output.name

    names = {name: plan_report(name, encode(images)) for name, encode in _TABLE_ENCODERS.items()}
    names[PAGE_NAME] = plan_report(PAGE_NAME, _encode_page(index, names))
    if changes or reports != state.get('reports'):
        store.commit([*changes, store.plan_state_write(state | {'reports': reports})])
    return names
