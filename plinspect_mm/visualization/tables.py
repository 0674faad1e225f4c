"""Encode findings as a CSV table, and as GeoJSON layers of images and of objects."""

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from plinspect_mm.structures.findings import Finding, ImageFindings, list_objects
from plinspect_mm.structures.prediction import KINDS, Record, get_uninspected_kinds

CSV_COLUMNS = (
    'image', 'kind', 'class', 'score', 'left', 'top', 'right', 'bottom', 'line_width', 'time',
    'camera_latitude', 'camera_longitude', 'source', 'defect', 'review_state', 'note',
    'predicted_class', 'object_id', 'capture_time', 'position_group', 'length', 'sag_fraction',
    'crop',
)  # fmt: skip
_OBJECT_PROPERTIES = (
    'class', 'defect', 'score', 'capture_time', 'review_state', 'note', 'kind', 'object_id',
    'image', 'time', 'position_group', 'length', 'sag_fraction', 'crop',
)  # fmt: skip


def encode_findings_csv(
    images: Iterable[ImageFindings], columns: Sequence[str] = CSV_COLUMNS
) -> bytes:
    """Return a CSV file with one row per finding, including the rejected ones."""
    rows = (_build_row(image, finding) for image in images for finding in image.findings)
    return encode_csv(columns, rows)


def encode_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> bytes:
    """Return a CSV file in which no text is a formula. A key that a row lacks is an empty cell."""
    text = io.StringIO()
    # Unquoted, part of a name could become a formula in a spreadsheet that splits at semicolons.
    writer = csv.writer(text, quoting=csv.QUOTE_STRINGS)
    writer.writerow(columns)
    writer.writerows(
        [_escape_formula(cell) if isinstance(cell, str) else cell for cell in map(row.get, columns)]
        for row in rows
    )
    return text.getvalue().encode('utf-8-sig', 'replace')  # Excel needs the byte order mark


def _build_row(image: ImageFindings, finding: Finding) -> dict[str, Any]:
    record, length, sag_fraction = image.record, finding.length, finding.sag_fraction
    position = record.get('camera_position', {})
    left, top, right, bottom = (round(edge, 1) for edge in finding.box)
    return {
        'image': record['image'],
        'kind': finding.kind,
        'class': finding.label,
        'score': finding.score,
        'left': left,
        'top': top,
        'right': right,
        'bottom': bottom,
        'line_width': finding.width,
        'time': record.get('time'),
        'camera_latitude': position.get('latitude'),
        'camera_longitude': position.get('longitude'),
        'source': record['source'],
        'defect': finding.is_defect,
        'review_state': finding.state,
        'note': finding.note or None,
        'predicted_class': finding.predicted_label,
        'object_id': finding.object_id,
        'capture_time': record.get('capture_time'),
        'position_group': image.group,
        'length': length and round(length, 1),
        'sag_fraction': sag_fraction and round(sag_fraction, 4),
        'crop': finding.crop,
    }


def _escape_formula(text: str) -> str:
    return f"'{text}" if text.lstrip().startswith(('=', '+', '-', '@')) else text


def encode_objects_geojson(images: Iterable[ImageFindings]) -> bytes:
    """Return a GeoJSON file with one point per object, at the camera position of its best image."""
    features = []
    located_images = [image for image in images if image.record.get('camera_position')]
    for image, finding in list_objects(located_images):
        row = _build_row(image, finding)
        features.append(build_feature(image.record, {key: row[key] for key in _OBJECT_PROPERTIES}))
    return encode_layer('findings', features)


def encode_positions_geojson(images: Iterable[ImageFindings]) -> bytes:
    """Return a GeoJSON file with one point per image that has a camera position."""
    features = [
        build_feature(image.record, _describe_image(image))
        for image in images
        if image.record.get('camera_position')
    ]
    return encode_layer('camera positions', features)


def _describe_image(image: ImageFindings) -> dict[str, Any]:
    record, defects = image.record, image.defects
    properties: dict[str, Any] = {}
    for kind in KINDS:
        count = sum(f'{finding.kind}s' == kind for finding in image.retained_findings)
        properties[kind] = count if count or kind not in get_uninspected_kinds(record) else None
    top_defect = max(
        defects, key=lambda item: (item.state == 'accepted', item.score or 0), default=None
    )
    return properties | {
        'defects': None if image.condition == 'not inspected' else len(defects),
        'condition': image.condition,
        'class': top_defect and top_defect.label,
        'score': top_defect and top_defect.score,
        'review_state': top_defect and top_defect.state,
        'reviewed': image.is_verified,
        'capture_time': record.get('capture_time'),
        'position_group': image.group,
    }


def build_feature(record: Record, properties: dict[str, Any]) -> dict[str, Any]:
    """Return a GeoJSON point at the camera position of `record`, with additional `properties`."""
    position = record['camera_position']
    return {
        'type': 'Feature',
        # A third coordinate would be above the ellipsoid; the recorded altitude has no known datum.
        'geometry': {'type': 'Point', 'coordinates': [position['longitude'], position['latitude']]},
        'properties': {
            'position_of': 'camera',
            'camera_altitude': position.get('altitude'),
            'image': record['image'],
            'overlay': record['overlay'],
            **properties,
        },
    }


def encode_layer(name: str, features: list[dict[str, Any]]) -> bytes:
    """Return a GeoJSON file of `features`."""
    return json.dumps({'type': 'FeatureCollection', 'name': name, 'features': features}).encode()
