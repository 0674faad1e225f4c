"""Encode a record as a LabelMe file, and keep an edited one linked to its image."""

import json
import re
from pathlib import PureWindowsPath
from typing import Any

from plinspect_mm.structures.findings import Finding, list_predicted_findings
from plinspect_mm.structures.prediction import Record

REVIEWED_FLAG = 'reviewed'  # LabelMe shows it as a checkbox
_JSON_STRING = rb'"(?:[^"\\]|\\.)*"'
_IMAGE_PATH = re.compile(rb'"imagePath"\s*:\s*(%s)' % _JSON_STRING)
_PREDICTION_KEY = re.compile(rb'"imageHash"|"score"\s*:\s*\d')
_IMAGE_HASH = re.compile(rb'"imageHash"\s*:\s*%s' % _JSON_STRING)


def get_image_path(record: Record) -> str:
    """Return the `imagePath` for `record`: its source, relative to its LabelMe file."""
    # If the path now holds another image, a link to it would attach the shapes to that image.
    source = record['source'] + ('.replaced' if record.get('source_replaced') else '')
    is_absolute = bool(PureWindowsPath(source).anchor)
    return source if is_absolute else '../' * record['labelme'].count('/') + source


def encode_labelme(record: Record) -> bytes:
    """Return a LabelMe file with the lines as line strips and the fittings as rectangles."""
    document = {
        'version': '5.0.1',
        'flags': {},
        'shapes': list(map(_build_shape, list_predicted_findings(record))),
        'imagePath': get_image_path(record),
        'imageData': None,
        'imageHeight': record['height'],
        'imageWidth': record['width'],
    }
    if 'content_hash' in record:  # otherwise this must reproduce a file of format version 1
        document |= {'flags': {REVIEWED_FLAG: False}, 'imageHash': record['content_hash']}
    return json.dumps(document, indent=1).encode()


def _build_shape(finding: Finding) -> dict[str, Any]:
    shape: dict[str, Any] = {
        'label': finding.label,
        'group_id': None,
        'flags': {},
        'score': finding.score,
    }
    if finding.kind == 'line':
        return shape | {'shape_type': 'linestrip', 'points': finding.points, 'width': finding.width}
    return shape | {'shape_type': 'rectangle', 'points': [finding.box[:2], finding.box[2:]]}


def has_predictions(content: bytes) -> bool:
    """Return whether a LabelMe file has the extra keys of `encode_labelme`, which editing keeps."""
    return bool(_PREDICTION_KEY.search(content))


def read_image_path(content: bytes) -> str | None:
    """Return the `imagePath` of a LabelMe file with forward slashes, or None if it has none."""
    match = _IMAGE_PATH.search(content)
    try:
        return json.loads(match[1]).replace('\\', '/') if match else None
    except ValueError:
        return None


def relink_labelme(content: bytes, record: Record) -> bytes:
    """Return a LabelMe file with the `imagePath` and `imageHash` of `record`.

    All other bytes are preserved, so that the user's formatting and unknown keys are too.
    """
    if read_image_path(content) != (image_path := get_image_path(record)):
        entry = b'"imagePath": ' + json.dumps(image_path).encode()
        content = _IMAGE_PATH.sub(lambda _: entry, content)
    if (content_hash := record.get('content_hash', '').encode()) not in content:
        content = _IMAGE_HASH.sub(b'"imageHash": "%s"' % content_hash, content)
    return content
