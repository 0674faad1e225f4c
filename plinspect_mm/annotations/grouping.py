"""Find the images that must stay on one side of a split: duplicates, flights and sites."""

import math
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import PurePosixPath

import cv2
import numpy as np

type Links = np.ndarray  # (K, 2) indices of related images, with K linear in the image count

_COPY_SUFFIX = re.compile(
    r'_(jpe?g|png)\.rf\.\w+$'  # Roboflow's
    r'|[ _-]+((h|v|hv)?flip(ped)?(_?(h|v|lr|ud))?|mirror(ed)?|aug(mented)?|rot(ated?)?'
    r'|copy|tile|crop)([_-]?\d+)*$|_x\d+_y\d+$',
    re.IGNORECASE,
)
# A named flight, the frames of one video, and TTPLA's FLIGHT_FRAME.
_FLIGHT_PATTERNS = (
    r'(?i)(flight[ _-]?\d+)',
    r'([^/]+-[0-9a-f]{8,})/\d+\.\w+$',
    r'(?:^|/)(\d+)_\d+[._][^/]*$',
)
# DJI_0001, IMG_0001, DSC00001 or P1000001; DJI_20240101120000_0001; frame_000001.
_CAMERA_NUMBER = re.compile(
    r'(?i)(?P<prefix>(?:.*[ _-])??(?:[a-z_][a-z\d_]{3}(?=\d{4}(?!\d))|dji_|frame[_-]?))'
    r'(?:\d{14}_)?(?P<number>\d{1,7})(?!\d)'
)
_THUMBNAIL_SIDE = 32
_MIN_SIMILARITY = 0.8
_BLOCK_SIZE = 128  # rows of a pairwise comparison that are in memory at once
_EARTH_RADIUS_METERS = 6_371_000


@dataclass(frozen=True)
class ImageFeatures:
    """What grouping needs of an image.

    Attributes:
        fingerprint: The result of `compute_fingerprint`.
        position: The camera's latitude and longitude in degrees.
    """

    name: str
    fingerprint: np.ndarray
    capture_time: datetime | None = None
    position: tuple[float, float] | None = None


def compute_fingerprint(image: np.ndarray) -> np.ndarray:
    """Return a (32, 32) descriptor of a BGR image, invariant to size, brightness and contrast."""
    thumbnail = cv2.resize(image, (_THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    gray = cv2.equalizeHist(cv2.cvtColor(thumbnail, cv2.COLOR_BGR2GRAY)).astype(np.float32)
    high_pass = gray - cv2.GaussianBlur(gray, (0, 0), 3)
    return high_pass / max(float(np.linalg.norm(high_pass)), 1.0)


def find_groups(image_count: int, *links: Links) -> np.ndarray:
    """Return the (image_count,) connected component of each image, numbered by first member."""
    first, second = np.concatenate(links).T
    if not len(first):
        return np.arange(image_count)
    # Imported here, because it is slow to import and unrelated images do not need it.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(first), bool), (first, second)), (image_count, image_count))
    return connected_components(graph, directed=False)[1]


def link_copies(images: Sequence[ImageFeatures]) -> Links:
    """Link images whose names differ only by a suffix that flipping, tiling or copying adds."""
    stems = [PurePosixPath(image.name).stem for image in images]
    originals = list(stems)
    while (shorter := [_COPY_SUFFIX.sub('', stem) for stem in originals]) != originals:
        originals = shorter
    # Two memory cards both have a DJI_0001, so equal names alone are not linked.
    copied = {original for original, stem in zip(originals, stems, strict=True) if original != stem}
    return _link_equal_keys([original if original in copied else None for original in originals])


def link_near_duplicates(images: Sequence[ImageFeatures]) -> Links:
    """Link images with similar fingerprints, under any flip or rotation by 90 degrees."""
    fingerprints = np.stack([image.fingerprint for image in images])
    vectors = fingerprints.reshape(len(images), -1)

    def compare(rows: slice, columns: slice) -> np.ndarray:
        block = fingerprints[rows]
        is_similar = np.zeros((len(block), len(vectors[columns])), bool)
        for mirrored in (block, block[:, ::-1]):
            for rotation_count in range(4):
                rotated = np.rot90(mirrored, rotation_count, (1, 2)).reshape(len(block), -1)
                is_similar |= rotated @ vectors[columns].T > _MIN_SIMILARITY
        return is_similar

    return _link_pairwise(len(images), compare)


def link_named_flights(images: Sequence[ImageFeatures], pattern: str | None) -> Links:
    """Link images in whose names `pattern`, or else a default pattern, matches the same text."""

    def get_flight(name: str) -> str | None:
        for candidate in [pattern] if pattern else _FLIGHT_PATTERNS:
            if match := re.search(candidate, name):
                return (match[match.lastindex or 0] or '').lstrip('0')
        return None

    return _link_equal_keys([get_flight(image.name) for image in images])


def link_camera_numbers(images: Sequence[ImageFeatures], max_step: int) -> Links:
    """Link images in one directory whose camera numbers differ by at most `max_step`."""
    positions = []
    for index, image in enumerate(images):
        path = PurePosixPath(image.name)
        if match := _CAMERA_NUMBER.match(path.stem):
            sequence = f'{path.parent}/{match["prefix"].lower()}'
            positions.append((sequence, float(match['number']), index))
    return _link_neighbors(positions, max_step)


def link_capture_times(images: Sequence[ImageFeatures], max_seconds: float) -> Links:
    """Link images that were captured at most `max_seconds` apart."""
    positions = [
        ('', (image.capture_time - datetime.min).total_seconds(), index)
        for index, image in enumerate(images)
        if image.capture_time
    ]
    return _link_neighbors(positions, max_seconds)


def link_positions(images: Sequence[ImageFeatures], max_meters: float) -> Links:
    """Link images whose cameras were at most `max_meters` apart horizontally."""
    indices = [index for index, image in enumerate(images) if image.position]
    if not indices:
        return _to_links([])
    latitude, longitude = np.radians([image.position for image in images if image.position]).T
    radius = np.cos(latitude)
    directions = np.column_stack(
        [radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)]
    )
    min_cosine = math.cos(max_meters / _EARTH_RADIUS_METERS)
    links = _link_pairwise(
        len(indices), lambda rows, columns: directions[rows] @ directions[columns].T >= min_cosine
    )
    return np.array(indices)[links]


def _to_links(pairs: Sequence[tuple[int, int]]) -> Links:
    return np.array(pairs, int).reshape(-1, 2)


def _link_equal_keys(keys: Sequence[Hashable | None]) -> Links:
    first_indices: dict[Hashable, int] = {}
    return _to_links(
        [
            (first_indices[key], index)
            for index, key in enumerate(keys)
            if key is not None and first_indices.setdefault(key, index) != index
        ]
    )


def _link_neighbors(positions: Sequence[tuple[str, float, int]], max_gap: float) -> Links:
    """Link close neighbors among (sequence, position in it, image index) triples."""
    return _to_links(
        [
            (first[2], second[2])
            for first, second in pairwise(sorted(positions))
            if first[0] == second[0] and second[1] - first[1] <= max_gap
        ]
    )


def _link_pairwise(count: int, compare: Callable[[slice, slice], np.ndarray]) -> Links:
    """Return a spanning forest of a symmetric relation, in memory linear in `count`.

    Args:
        compare: Returns the boolean block of the relation at the given rows and columns.
    """
    groups, links = np.arange(count), _to_links([])
    for start in range(0, count, _BLOCK_SIZE):
        rows, columns = slice(start, start + _BLOCK_SIZE), slice(start, None)
        new_links = np.argwhere(compare(rows, columns) & (groups[rows, None] != groups[columns]))
        if len(new_links):
            groups = find_groups(count, links, new_links + start)
            first_members = np.unique(groups, return_index=True)[1][groups]
            links = np.column_stack([first_members, np.arange(count)])
    return links
