"""Arithmetic on (..., 4) arrays of xyxy boxes. The leading axes broadcast."""

import numpy as np


def compute_areas(boxes_xyxy: np.ndarray) -> np.ndarray:
    """Return the area of each box, which is 0 for an inverted one."""
    return np.maximum(boxes_xyxy[..., 2:] - boxes_xyxy[..., :2], 0).prod(-1)


def intersect_boxes(first_xyxy: np.ndarray, second_xyxy: np.ndarray) -> np.ndarray:
    """Return the intersection of each pair, which is inverted if the two are disjoint."""
    starts_xy = np.maximum(first_xyxy[..., :2], second_xyxy[..., :2])
    return np.concat([starts_xy, np.minimum(first_xyxy[..., 2:], second_xyxy[..., 2:])], axis=-1)


def compute_pairwise_areas(a_xyxy: np.ndarray, b_xyxy: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the (A, B) intersection areas, and the (A,) and (B,) box areas."""
    intersections = intersect_boxes(a_xyxy[:, None], b_xyxy)
    return compute_areas(intersections), compute_areas(a_xyxy), compute_areas(b_xyxy)
