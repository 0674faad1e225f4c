"""Render rows of similar objects on the ground, such as parked cars, stacked goods and trees."""

import cv2
import numpy as np
import shapely

_SUBPIXEL_BITS = 3


def draw_object_rows(
    image: np.ndarray, rng: np.random.Generator, excluded: shapely.Geometry
) -> None:
    """Draw one to three parallel rows of objects, with shadows, on a uint8 BGR image in place.

    Args:
        excluded: A region in pixels. No object is drawn whose outline touches it.
    """
    size, is_round = 5 * 7 ** rng.random(), rng.random() < 0.3
    half_sizes = size / 2 * np.array([1, 1 if is_round else rng.uniform(1, 2.6)])
    centers_xy, angles = _sample_layout(image.shape[1::-1], half_sizes, rng)
    color = rng.uniform(50, 235) * rng.normal(1, rng.choice([0.04, 0.2]), 3)
    if is_round and rng.random() < 0.7:  # foliage
        color = rng.uniform(40, 130) * np.array([0.6, 1, 0.8])
    color_sigma, shadow_xy = rng.choice([0.03, 0.08, 0.3]), rng.normal(0, 0.16 * size, 2)
    inset = rng.uniform(0.4, 0.85, 2)

    for center_xy, angle in zip(centers_xy, angles, strict=True):
        cos, sin = np.cos(angle), np.sin(angle)
        axes = half_sizes[:, None] * [[cos, sin], [-sin, cos]]
        outline = _sample_outline(is_round, rng)
        corners_xy = center_xy + outline @ axes
        if shapely.intersects(excluded, shapely.multipoints(corners_xy).convex_hull):
            continue
        shade = color * rng.normal(1, color_sigma) * rng.normal(1, color_sigma / 3, 3)
        _fill_outline(image, corners_xy + shadow_xy, np.full(3, 30.0))
        _fill_outline(image, corners_xy, 0.8 * shade)
        _fill_outline(image, center_xy - shadow_xy / 2 + outline * inset @ axes, shade)


def _sample_layout(
    size_wh: tuple[int, ...], half_sizes: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, 2) centers and the (N,) angles of objects in curved rows with gaps."""
    column_count, row_count = rng.integers(4, 24), rng.integers(1, 4)
    pitches = 2 * half_sizes * rng.uniform(1.03, [1.6, 1.5])
    headings = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.03) * np.arange(column_count)
    along = np.column_stack([np.cos(headings), np.sin(headings)])
    path_xy = (along * pitches[0]).cumsum(0)
    path_xy += rng.uniform(0, size_wh) - path_xy.mean(0)
    offsets_xy = np.arange(row_count)[:, None, None] * pitches[1] * along[:, ::-1] * [-1, 1]
    centers_xy = (path_xy + offsets_xy).reshape(-1, 2)
    disorder = rng.uniform(0.02, 0.15)
    centers_xy += rng.normal(0, disorder * half_sizes[0], centers_xy.shape)
    angles = np.tile(headings, row_count) + rng.normal(0, disorder / 2, len(centers_xy))
    is_present = rng.random(len(centers_xy)) >= disorder
    return centers_xy[is_present], angles[is_present]


def _sample_outline(is_round: bool, rng: np.random.Generator) -> np.ndarray:
    """Return the (N, 2) corners of a square or of an irregular disc, of half size 1."""
    if not is_round:
        return np.array([(-1.0, -1), (1, -1), (1, 1), (-1, 1)])
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * rng.normal(1, 0.1, (12, 1))


def _fill_outline(image: np.ndarray, corners_xy: np.ndarray, color: np.ndarray) -> None:
    corners = np.rint(corners_xy * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.fillPoly(image, [corners], color.tolist(), cv2.LINE_AA, _SUBPIXEL_BITS)
