"""Adopt the records and files of format version 1, which identified an image by its path.

Such a record has no content hash and no checksums. Its overlay is the evidence for both: an image
belongs to the record if drawing the stored findings on it reproduces the overlay.
"""

import json
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from plinspect_mm.inference.atomic_directory import HIDDEN_PREFIX
from plinspect_mm.inference.locations import has_content, resolve_source
from plinspect_mm.inference.output_files import OUTPUT_TYPES
from plinspect_mm.inference.result_store import ResultStore
from plinspect_mm.inference.version_1_outputs import (
    draw_version_1_overlay,
    resize_to_version_1_thumbnail,
)
from plinspect_mm.structures.prediction import KINDS, Prediction, Record
from plinspect_mm.utils.hashing import hash_bytes
from plinspect_mm.utils.image_io import requires_reencoding
from plinspect_mm.utils.notices import print_notice
from plinspect_mm.visualization.labelme import encode_labelme
from plinspect_mm.visualization.overlay import encode_image

_SIGNATURE_WH = (16, 16)
_MAX_SIGNATURE_DISTANCE = 8  # mean gray levels between an image and its own thumbnail
_MAX_CANDIDATES = 4
_ROUNDING_ERROR = 0.0501  # pixels; overlays were drawn before coordinates were rounded
_MAX_PIXEL_ERROR, _MAX_MEAN_ERROR = 24, 0.5  # gray levels between two encodings of one image
_MIN_EDGE_CONTRAST, _MAX_EDGE_ERROR, _MIN_EDGE_MATCH = 24, 8, 0.9


def recover_staged_record(store: ResultStore) -> None:
    """Finish the write of a version 1 run that was killed. Call it within `synchronize`."""
    if not (path := store.path / f'{HIDDEN_PREFIX}record').exists():
        return
    record = json.loads(path.read_bytes())
    steps: list[tuple[str | None, str, str | None]] = [
        (f'{HIDDEN_PREFIX}{key}', record[key], None) for key in OUTPUT_TYPES if key in record
    ]
    store.write_journal([*steps, (None, path.name, store.hash_existing(path.name))], record)
    store.refresh()


@dataclass(frozen=True)
class _Match:
    record: Record  # with the checksums of the files that are verified as unedited
    is_corrected: bool


class Version1Matcher:
    """Finds the version 1 records of an image, wherever the image has moved."""

    def __init__(self, store: ResultStore) -> None:
        self._store = store
        self._records = [
            record
            for record in store.log.records.values()
            if 'mask' in record and 'content_hash' not in record
        ]
        self._read_signature = cache(self._read_thumbnail_signature)

    def find_records(
        self, path: Path, image: np.ndarray, record: Record
    ) -> tuple[Record | None, list[Record]]:
        """Return the record to update for `image`, and the duplicates of that record.

        Args:
            path: The file that `image` was decoded from.
            record: The image's new `source`, `content_hash` and `camera_position`.
        """
        if not self._records:
            return None, []
        matches = self._find_matches(image, record)
        is_misread = not matches and requires_reencoding(path)
        if is_misread and (decoded := _read_file(path, cv2.IMREAD_COLOR)) is not None:
            matches = self._find_matches(decoded, record)  # as version 1 decoded it
        if not matches:
            return None, []

        matches.sort(key=lambda match: (not match.is_corrected, not match.record['lines']))
        main, *others = (match.record for match in matches)
        for match in matches[1:]:
            if match.is_corrected:
                message = f'is a second correction of the image of {main["labelme"]}: merge them'
                print_notice(self._store.path / match.record['labelme'], message)
        findings: Record = {
            kind: next(filter(None, (other[kind] for other in (main, *others))), [])
            for kind in KINDS
        }
        # An empty list may have meant "not inspected". Findings in a misread image are void.
        kinds = [kind for kind in KINDS if findings[kind] and not is_misread]
        return main | findings | {'inspected': dict.fromkeys(kinds, 'version 1')}, others

    def _find_matches(self, image: np.ndarray, record: Record) -> list[_Match]:
        matches = [
            match
            for candidate in self._select_candidates(image, record)
            if (match := self._verify_candidate(image, record, candidate))
        ]
        if len(matches) < 2:
            return matches

        def is_same_file(match: _Match) -> bool:  # and not another file with equal pixels
            path = resolve_source(self._store.path, match.record['source'])
            return not path.exists() or has_content(path, record['content_hash'])

        return list(filter(is_same_file, matches)) or matches[:1]

    def _select_candidates(self, image: np.ndarray, record: Record) -> list[Record]:
        """Return the record with the same path, and those with the most similar thumbnails."""
        position = _get_coordinates(record)
        with self._store.lock:
            remaining_ids = set(self._store.log.records)
        candidates = [
            candidate
            for candidate in self._records
            if (candidate['height'], candidate['width']) == image.shape[:2]
            and candidate['id'] in remaining_ids
            and (not position or _get_coordinates(candidate) in (None, position))
        ]
        if not candidates:
            return []
        signatures = [self._read_signature(other.get('thumbnail')) for other in candidates]
        distances = np.abs(np.array(signatures) - _compute_signature(image)).mean(axis=(1, 2))
        has_same_name = np.array([_has_same_name(other, record) for other in candidates])
        order = np.argsort(distances, stable=True)  # NaN, for a deleted thumbnail, sorts last
        indices = [
            *(
                index
                for index, other in enumerate(candidates)
                if other['source'] == record['source']
            ),
            *order[has_same_name[order]][:_MAX_CANDIDATES].tolist(),
            *order[distances[order] <= _MAX_SIGNATURE_DISTANCE][:_MAX_CANDIDATES].tolist(),
        ]
        return [candidates[index] for index in dict.fromkeys(indices)]

    def _read_thumbnail_signature(self, name: str | None) -> np.ndarray:
        thumbnail = _read_file(self._store.path / name, cv2.IMREAD_COLOR) if name else None
        if thumbnail is None:
            return np.full(_SIGNATURE_WH, np.nan, np.float32)
        return _compute_signature(thumbnail)

    def _verify_candidate(
        self, image: np.ndarray, record: Record, candidate: Record
    ) -> _Match | None:
        paths = {key: self._store.path / candidate[key] for key in OUTPUT_TYPES if key in candidate}
        mask = _read_file(paths['mask'], cv2.IMREAD_GRAYSCALE)
        if mask is not None and mask.shape != image.shape[:2]:
            mask = None
        prediction = Prediction.from_record(candidate, mask)
        renderings = [
            draw_version_1_overlay(image, _shift_findings(prediction, offset))
            for offset in (-_ROUNDING_ERROR, _ROUNDING_ERROR)
        ]
        expected = {
            'overlay': renderings,
            'thumbnail': list(map(resize_to_version_1_thumbnail, renderings)),
        }
        stored = {
            key: pixels
            for key in expected
            if key in paths
            and (pixels := _read_file(paths[key], cv2.IMREAD_COLOR)) is not None
            and pixels.shape == expected[key][0].shape
        }
        unedited_keys = [key for key in stored if _is_reproduced(stored[key], *expected[key])]

        if not stored:
            is_match = candidate['source'] == record['source']
        elif _has_same_name(candidate, record):  # the overlay or the mask may have been edited
            key = next(iter(stored))
            is_match = key in unedited_keys or _has_same_edges(stored[key], image, renderings[0])
        else:
            is_match = next(iter(stored)) in unedited_keys and bool(np.ptp(image))
        if not is_match:
            return None

        # An editor would not reproduce the bytes of OpenCV's encoder.
        if (
            mask is not None
            and 'overlay' in unedited_keys
            and encode_image('.png', mask) == paths['mask'].read_bytes()
        ):
            unedited_keys.append('mask')
        checksums = {key: self._store.hash_existing(candidate[key]) for key in unedited_keys}
        is_corrected = False
        if 'labelme' in candidate:
            checksums['labelme'] = hash_bytes(encode_labelme(candidate))
            existing_hash = self._store.hash_existing(candidate['labelme'])
            is_corrected = existing_hash not in (None, checksums['labelme'])
        return _Match(candidate | {'checksums': checksums}, is_corrected)


def _get_coordinates(record: Record) -> tuple[float, float] | None:
    position = record.get('camera_position')
    return (position['latitude'], position['longitude']) if position else None


def _has_same_name(first: Record, second: Record) -> bool:
    return PurePosixPath(first['source']).name == PurePosixPath(second['source']).name


def _read_file(path: Path, flags: int) -> np.ndarray | None:
    buffer = np.fromfile(path, np.uint8) if path.is_file() else np.empty(0)
    return cv2.imdecode(buffer, flags) if buffer.size else None


def _compute_signature(image: np.ndarray) -> np.ndarray:
    gray = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.float32)
    return cv2.resize(gray, _SIGNATURE_WH, interpolation=cv2.INTER_AREA)


def _shift_findings(prediction: Prediction, offset: float) -> Prediction:
    """Return `prediction` with every value moved to one end of its rounding interval."""
    lines = [
        replace(line, points_xy=line.points_xy + offset, width=line.width + offset)
        for line in prediction.lines
    ]
    fittings = [
        replace(
            fitting,
            box_xyxy=tuple(edge + offset for edge in fitting.box_xyxy),
            score=fitting.score + offset / 100,
        )
        for fitting in prediction.fittings
    ]
    return replace(prediction, lines=lines, fittings=fittings)


def _is_reproduced(stored: np.ndarray, low: np.ndarray, high: np.ndarray) -> bool:
    """Return whether `stored` is the JPEG of a rendering, except where `low` and `high` differ."""
    expected = cv2.imdecode(np.frombuffer(encode_image('.jpg', low), np.uint8), cv2.IMREAD_COLOR)
    assert expected is not None
    differs = cv2.inRange(low, high, high) == 0
    is_ambiguous = cv2.dilate(differs.view(np.uint8), np.ones((7, 7), np.uint8)).view(bool)
    errors = cv2.absdiff(stored, expected)
    errors[is_ambiguous] = 0
    return bool(errors.max() <= _MAX_PIXEL_ERROR and errors.mean() <= _MAX_MEAN_ERROR)


def _has_same_edges(stored: np.ndarray, image: np.ndarray, rendering: np.ndarray) -> bool:
    """Return whether `stored` shows the edges of `image`, whichever pixels were masked."""
    tinted = draw_version_1_overlay(image, Prediction(mask=np.ones(image.shape[:2], bool)))
    variants = [image, tinted, rendering]
    if stored.shape != image.shape:
        variants = list(map(resize_to_version_1_thumbnail, variants))
    stored_gray, *grays = (cv2.cvtColor(item, cv2.COLOR_BGR2GRAY) for item in (stored, *variants))
    gradient = cv2.morphologyEx(grays[0], cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    is_edge = gradient >= _MIN_EDGE_CONTRAST
    errors = np.min([cv2.absdiff(stored_gray, gray)[is_edge] for gray in grays], axis=0)
    return bool(errors.size and np.mean(errors <= _MAX_EDGE_ERROR) >= _MIN_EDGE_MATCH)
