"""`plinspect report`: rewrite a directory's reports, and export its accepted defects."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from plinspect_mm.errors import BadImageError, UsageError
from plinspect_mm.inference import FindingsIndex
from plinspect_mm.inference.original_images import read_original
from plinspect_mm.inference.report_files import PAGE_NAME, update_reports
from plinspect_mm.paths import AnyPath
from plinspect_mm.structures.prediction import Record
from plinspect_mm.utils.atomic_write import write_atomically
from plinspect_mm.utils.image_io import read_image
from plinspect_mm.utils.notices import format_count, print_notice
from plinspect_mm.visualization.defect_report import encode_defect_report, list_defects


@dataclass(frozen=True)
class ReportSummary:
    """The result of `report`. Its string is the command's output.

    Attributes:
        path: The single file if one was requested, or else the directory's page.
        accepted_count: The number of accepted defects, as objects.
        unreviewed_count: The number of defects without a decision, which a single file omits.
        failed: The names of the images that the single file lists but cannot show.
    """

    path: Path
    accepted_count: int
    unreviewed_count: int
    failed: list[str]

    def __str__(self) -> str:
        text = f'{format_count(self.accepted_count, "accepted defect")}: {self.path}'
        if self.unreviewed_count:
            defects = format_count(self.unreviewed_count, 'unreviewed defect')
            text += f'\n{defects} to accept or reject with `plinspect review`'
        return text


def report(directory: AnyPath, *, single_file: AnyPath | None = None) -> ReportSummary:
    """Rewrite the page and the tables of a directory, with its decisions and LabelMe edits.

    Args:
        directory: The `out` of `run` or `fit`.
        single_file: Also write the accepted defects to this self-contained HTML file.

    Raises:
        UsageError: `directory` has no results, or `single_file` is an existing file of another
            kind. Nothing has been written.
    """
    index = FindingsIndex(Path(directory))
    if single_file is None:
        path = index.path / update_reports(index)[PAGE_NAME]
    else:
        _check_single_file(path := Path(single_file), index.path)
        if os.access(index.path, os.W_OK):  # an archived directory can still be exported
            update_reports(index)
    images = list(index.images.values())
    failed: list[str] = []
    if single_file is not None:
        read_pixels = partial(_read_pixels, index.path, failed)
        content = encode_defect_report(images, len(index.failed), index.path.name, read_pixels)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    accepted, unreviewed = (list_defects(images, state) for state in ('accepted', 'unreviewed'))
    return ReportSummary(path, len(accepted), len(unreviewed), failed)


def _check_single_file(path: Path, directory: Path) -> None:
    if path.resolve() == directory / PAGE_NAME:
        raise UsageError(f"--single-file must not be the directory's own {PAGE_NAME}, got {path}")
    if path.exists() and not (path.is_file() and path.suffix.lower() in ('.html', '.htm')):
        raise UsageError(f'--single-file replaces only an HTML file, but {path} exists')


def _read_pixels(directory: Path, failed: list[str], record: Record) -> np.ndarray | None:
    """Return the original image or else the overlay. Without either, add the name to `failed`."""
    try:
        return read_original(directory, record)
    except BadImageError as original_error:
        try:
            overlay = read_image(directory / record['overlay'])
        except BadImageError:
            print_notice(directory, f'{original_error}. Its defects are listed without an image')
            failed.append(record['image'])
            return None
        print_notice(directory, f'{original_error}. Its overlay is shown instead')
        return overlay
