"""Read labels for `convert` and `evaluate`, taking only what was verified from a run's outputs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from plinspect_mm.annotations import AnnotatedImage, Annotation, AnnotationIndex, Diagnostics
from plinspect_mm.annotations.formats import LabelSet, detect_format, labelme, read_annotations
from plinspect_mm.annotations.parsing import read_bytes, read_json
from plinspect_mm.annotations.shapes import create_box
from plinspect_mm.errors import UsageError
from plinspect_mm.inference.findings_index import FindingsIndex
from plinspect_mm.inference.output_files import (
    get_default_names,
    get_stem,
    is_labelme_directory,
    list_output_names,
)
from plinspect_mm.inference.record_log import has_records
from plinspect_mm.structures.findings import Finding, ImageFindings
from plinspect_mm.structures.prediction import KINDS
from plinspect_mm.utils.notices import format_count
from plinspect_mm.visualization.labelme import get_image_path, has_predictions

type _Selection = list[tuple[Path, ImageFindings]]  # each image with its output directory


def read_labels(
    index: AnnotationIndex, format_name: str | None, diagnostics: Diagnostics
) -> LabelSet:
    """Read the indexed annotations in `format_name`, or in the detected format if it is None.

    Predictions are not labels. Of an output directory of `run`, or of LabelMe files in one, only
    the reviewed or edited images are read, with their accepted findings.

    Raises:
        UsageError: There are no labels, or only predictions.
    """
    directories = _find_output_directories(index) if format_name in (None, 'labelme') else []
    selection: _Selection = []
    labelme_paths: set[Path] = set()
    output_paths: set[Path] = set()
    for directory in directories:
        findings_index = FindingsIndex(directory)
        selects_all = (
            directory.is_relative_to(index.source) or index.source == directory / 'labelme'
        )
        for image in findings_index.images.values():
            paths = [directory / name for name in findings_index.list_labelme_files(image.id)]
            labelme_paths.update(paths)
            output_paths.update(directory / name for name in list_output_names(image.record))
            if selects_all or any(path.is_relative_to(index.source) for path in paths):
                selection.append((directory, image))
    if selection:
        files = set(index.files) - (output_paths - labelme_paths)
        files -= _find_copies(files - labelme_paths, directories, index, diagnostics)
        index = index.replace_files(index.root, files, set(index.images) - output_paths)
        if labelme_paths.isdisjoint(files) and index.source in directories:
            format_name = 'labelme'  # the decisions need no LabelMe file
    format_name = format_name or detect_format(index, diagnostics)
    if not selection or format_name != 'labelme':
        return LabelSet(format_name, read_annotations(index, format_name, diagnostics))

    verified = [(directory, image) for directory, image in selection if image.is_verified]
    verified_images = _convert_images(selection, index, diagnostics)
    # Beside the outputs there may be LabelMe files that the user made without any prediction.
    index = index.replace_files(index.root, set(index.files) - labelme_paths, index.images)
    if not labelme.find_files(index):
        index = index.replace_files(index.root, [], [])
    note = _describe_selection([image for _, image in selection])
    if not (annotated := read_annotations(index, 'labelme', diagnostics, verified_images)):
        raise UsageError(
            f'{note}. Mark images as reviewed with `plinspect review {selection[0][0]}`, or '
            'correct them in LabelMe'
        )
    absent_classes = {
        finding.predicted_label
        for _, image in verified
        for finding in image.findings
        if finding.kind == 'fitting' and finding.predicted_label
        if finding.state == 'rejected' or finding.label != finding.predicted_label
    }
    return LabelSet('labelme', annotated, sorted(absent_classes), note)


def _find_output_directories(index: AnnotationIndex) -> list[Path]:
    """Return those at or under the source, and the one in whose `labelme/` the source is."""
    candidates = {path.parent for path in index.select_files('.jsonl')}
    for path in (index.source, *index.source.parents):
        if is_labelme_directory(path.name):
            candidates.add(path.parent)
    return sorted(filter(has_records, candidates))


def _find_copies(
    paths: set[Path], directories: Sequence[Path], index: AnnotationIndex, diagnostics: Diagnostics
) -> set[Path]:
    """Return and report the `paths` with predictions in a `labelme/` of `directories`."""
    copy_paths = {
        path
        for path in paths
        for directory in directories
        if path.suffix == '.json' and path.is_relative_to(directory)
        if is_labelme_directory(path.relative_to(directory).parts[0])
        if has_predictions(read_bytes(path))
    }
    for path in sorted(copy_paths):
        message = 'skipped: it has predictions, but is not the LabelMe file of any record'
        diagnostics.add_notice(index.get_name(path), message)
    return copy_paths


def _describe_selection(images: Sequence[ImageFindings]) -> str:
    left_out = [image for image in images if not image.is_verified]
    note = (
        f'Took {format_count(len(images) - len(left_out), "reviewed or edited image")}, and left '
        f'out {len(left_out)} that {"is" if len(left_out) == 1 else "are"} neither'
    )
    if count := sum(any(item.state != 'unreviewed' for item in x.findings) for x in left_out):
        note += f' ({count} with decisions on findings, but not marked as reviewed)'
    return note


def _convert_images(
    selection: _Selection, index: AnnotationIndex, diagnostics: Diagnostics
) -> list[AnnotatedImage]:
    labeled_kinds = {
        f'{finding.kind}s'
        for _, image in selection
        if image.is_verified
        for finding in image.findings
        if finding.state == 'accepted'
    }
    locator, images = labelme.ImageLocator(index, diagnostics), []
    for directory, image in selection:
        for name, error in image.edit_errors.items():
            diagnostics.add_failure(index.get_name(directory / name), error)
        # Without its unreadable file, a reviewed image would lack the user's corrections.
        if not image.is_verified or image.edit_errors.keys() - set(image.edited_files):
            continue
        record = get_default_names(get_stem(image.record)) | image.record
        path = directory / (image.edited_files[-1] if image.is_edited else record['labelme'])
        accepted = [finding for finding in image.findings if finding.state == 'accepted']
        labels = [*map(_convert_finding, accepted), *image.ignored_regions]
        missing_kinds = [kind for kind in KINDS if kind in labeled_kinds - image.verified_kinds]
        for kind in missing_kinds:
            diagnostics.add_notice(record['image'], f'it was reviewed before {kind} were inspected')
        with diagnostics.skip_on_error(index.get_name(path)):
            if image.is_edited:
                document = read_json(path)
            else:
                document = {
                    'imagePath': get_image_path(record),
                    'imageHash': record.get('content_hash'),
                }
            is_complete = not (image.edit_errors or missing_kinds)
            images.append(locator.create_image(path, document, labels, is_complete))
    return images


def _convert_finding(finding: Finding) -> Annotation:
    if finding.annotation:
        return replace(finding.annotation, name=finding.label)
    if finding.points:
        return Annotation(finding.label, 'line', shapely.LineString(finding.points), finding.width)
    return Annotation(finding.label, 'box', create_box(np.reshape(finding.box, (2, 2))))
