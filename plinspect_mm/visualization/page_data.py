"""The JSON that the report page shows. The review server sends updates in the same form."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from plinspect_mm.structures.findings import (
    Finding,
    ImageFindings,
    list_classes,
    list_objects,
    rank_for_review,
)
from plinspect_mm.structures.prediction import Record, get_uninspected_kinds
from plinspect_mm.visualization.flight_map import project_tracks
from plinspect_mm.visualization.run_description import describe_run

type JsonObject = dict[str, Any]

_RECORD_KEYS = (
    'id', 'image', 'source', 'width', 'height', 'overlay', 'thumbnail', 'video', 'time',
    'capture_time', 'camera_position',
)  # fmt: skip


def build_page_data(
    images: Sequence[ImageFindings],
    failed: Iterable[Record],
    table_names: Mapping[str, str],
    changed_images: Iterable[ImageFindings] | None = None,
) -> JsonObject:
    """Return the `images` of a directory, and the `overview` that depends on all of them.

    Args:
        failed: The error records.
        table_names: The current name of each CSV and GeoJSON file, by its default name.
        changed_images: For an update, the only images to include. The overview is always complete,
            and refers to an image by its index in `image_ids`.
    """
    indices = {image.id: index for index, image in enumerate(images)}
    objects = list_objects(images)
    defects = [(image, finding) for image, finding in objects if finding.is_defect]
    defects.sort(key=lambda pair: -(pair[1].score or 1))
    frame_counts = Counter(
        finding.object_id for image in images for finding in image.findings if finding.is_defect
    )
    overview = {
        **describe_run(images),
        'image_ids': list(indices),
        'failed': [(record['image'], record['error']) for record in failed],
        'tables': dict(table_names),
        'classes': list(list_classes(images).items()),
        'object_counts': Counter(
            finding.label for _, finding in objects if finding.state != 'rejected'
        ).most_common(),
        'defects': [
            (indices[image.id], finding.id, frame_counts[finding.object_id])
            for image, finding in defects
        ],
        'queue': [indices[image.id] for image in rank_for_review(images)],
        'tracks': project_tracks(images),
    }
    included = images if changed_images is None else changed_images
    return {'images': list(map(serialize_image, included)), 'overview': overview}


def serialize_image(image: ImageFindings) -> JsonObject:
    """Return the page's entry for `image`. Keys with an empty or false value are omitted."""
    optional = {
        'group': image.group,
        'is_reviewed': image.is_reviewed,
        'is_edited': image.is_edited,
        'edit_errors': image.edit_errors,
        'uninspected': get_uninspected_kinds(image.record),
    }
    return {
        **{key: image.record[key] for key in _RECORD_KEYS if key in image.record},
        **{key: value for key, value in optional.items() if value},
        'condition': image.condition,
        'findings': list(map(_serialize_finding, image.findings)),
    }


def _serialize_finding(finding: Finding) -> JsonObject:
    entry: JsonObject = {'id': finding.id, 'label': finding.label, 'box': finding.box}
    if finding.score is not None:
        entry['score'] = finding.score
    if finding.state != 'unreviewed':
        entry['state'] = finding.state
    if finding.predicted_label not in (None, finding.label):
        entry['predicted_label'] = finding.predicted_label
    if finding.kind == 'line':
        entry['is_line'] = True
    for key in ('points', 'is_defect', 'note', 'crop'):
        if value := getattr(finding, key):
            entry[key] = value
    return entry
