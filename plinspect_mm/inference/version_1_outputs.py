"""Reproduce the files of format version 1, so that the migration can tell if they were edited.

The output of these functions must never change.
"""

import json
from collections.abc import Sequence

import cv2
import numpy as np

from plinspect_mm.geometry.raster import scale_size
from plinspect_mm.structures.findings import ImageFindings, list_predicted_findings
from plinspect_mm.structures.prediction import KINDS, Prediction, Record
from plinspect_mm.utils.hashing import hash_bytes
from plinspect_mm.visualization.tables import (
    CSV_COLUMNS,
    build_feature,
    encode_findings_csv,
    encode_layer,
)

_MASK_BGR = (40, 40, 255)
_MASK_OPACITY = 0.7
_LINE_BGR = (0, 255, 255)
_BOX_BGR = (255, 220, 0)
_MAX_THUMBNAIL_SIDE = 480
_PAGE_TEMPLATE_HASH = '142a7e525aa8c1cc32d40caf7f3308e1'
_PAGE_KEYS = ('image', 'source', 'overlay', 'thumbnail', 'time', 'error')


def draw_version_1_overlay(image: np.ndarray, prediction: Prediction) -> np.ndarray:
    """Return a copy of an (H, W, 3) BGR image: mask in red, lines in yellow, fittings in blue."""
    overlay = image.copy()
    if prediction.mask is not None:
        pixels, wire_indices = overlay.reshape(-1, 3), np.flatnonzero(prediction.mask)
        tint = np.multiply(_MASK_OPACITY, _MASK_BGR)
        pixels[wire_indices] = (1 - _MASK_OPACITY) * pixels[wire_indices] + tint

    thickness = max(round(max(image.shape[:2]) / 1920), 1)
    for line in prediction.lines:
        points_xy = np.rint(line.points_xy).astype(np.int32)
        if line.width >= 4 * thickness:  # on a thinner wire, the polyline would hide the mask
            cv2.polylines(overlay, [points_xy], False, _LINE_BGR, thickness, cv2.LINE_AA)
        for end_xy in points_xy[[0, -1]].tolist():
            cv2.circle(overlay, end_xy, 5 * thickness, _LINE_BGR, thickness, cv2.LINE_AA)
    for fitting in prediction.fittings:
        left, top, right, bottom = map(round, fitting.box_xyxy)
        cv2.rectangle(overlay, (left, top), (right, bottom), _BOX_BGR, 2 * thickness)
        text = f'{fitting.label} {fitting.score:.2f}'
        origin_xy, font_scale = (left, max(top - 5 * thickness, 15 * thickness)), 0.6 * thickness
        font = cv2.FONT_HERSHEY_SIMPLEX
        cv2.putText(overlay, text, origin_xy, font, font_scale, _BOX_BGR, thickness)
    return overlay


def resize_to_version_1_thumbnail(image: np.ndarray) -> np.ndarray:
    """Return `image`, downscaled if its longer side exceeds that of a thumbnail."""
    size_wh = image.shape[1], image.shape[0]
    size_wh = scale_size(size_wh, min(_MAX_THUMBNAIL_SIDE / max(size_wh), 1))
    return cv2.resize(image, size_wh, interpolation=cv2.INTER_AREA)


def encode_version_1_csv(records: Sequence[Record]) -> bytes:
    """Return the `findings.csv` of `records`."""
    images = [
        ImageFindings(record=record, findings=tuple(list_predicted_findings(record)))
        for record in records
    ]
    return encode_findings_csv(images, CSV_COLUMNS[: CSV_COLUMNS.index('source') + 1])


def encode_version_1_geojson(records: Sequence[Record]) -> bytes:
    """Return the `camera-positions.geojson` of `records`."""
    features = [
        build_feature(record, {kind: len(record[kind]) for kind in KINDS})
        for record in records
        if record.get('camera_position')
    ]
    return encode_layer('camera positions', features)


def is_version_1_page(page: bytes, records: Sequence[Record]) -> bool:
    """Return whether `page` is the unedited `report.html` of `records`."""
    entries = [
        {key: record[key] for key in _PAGE_KEYS if key in record}
        | {'found': [(item.label, item.score) for item in list_predicted_findings(record)]}
        for record in records
    ]
    data = json.dumps(entries, separators=(',', ':')).replace('<', r'\u003c')
    return hash_bytes(page.replace(data.encode(), b'"IMAGES"', 1)) == _PAGE_TEMPLATE_HASH
