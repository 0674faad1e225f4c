"""Perspective warps of images and boxes, which simulate an oblique camera."""

import cv2
import numpy as np


def compute_keystone_homography(size_wh: tuple[int, int], side: int, shrink: float) -> np.ndarray:
    """Return the (3, 3) homography that shortens one side of an image symmetrically.

    Args:
        size_wh: The image size.
        side: 0 for the top, 1 for the right, 2 for the bottom or 3 for the left.
        shrink: The fraction of the side's length to remove.
    """
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32) * np.array(size_wh, np.float32)
    start, end = side, (side + 1) % 4
    warped_corners = corners.copy()
    warped_corners[start] += shrink / 2 * (corners[end] - corners[start])
    warped_corners[end] -= shrink / 2 * (corners[end] - corners[start])
    return cv2.getPerspectiveTransform(corners, warped_corners)


def warp_image(image: np.ndarray, homography: np.ndarray) -> np.ndarray:
    """Warp an (H, W, 3) image by a homography in annotation coordinates, padding with gray."""
    # The origin of annotations is a pixel's corner, and that of OpenCV is its center.
    shift = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    matrix = np.linalg.inv(shift) @ homography @ shift
    return cv2.warpPerspective(image, matrix, image.shape[1::-1], borderValue=(114, 114, 114))


def warp_box(box_xywh: list[float], homography: np.ndarray) -> list[float]:
    """Return the xywh bounding box of the warped ellipse that is inscribed in `box_xywh`.

    The bounding box of the warped corners would overestimate the object's extent.
    """
    origin_xy, size_wh = np.array(box_xywh[:2]), np.array(box_xywh[2:])
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    ellipse_xy = origin_xy + size_wh / 2 * (1 + np.stack([np.cos(angles), np.sin(angles)], axis=1))
    warped_xy = cv2.perspectiveTransform(ellipse_xy[None], homography)[0]
    return [*warped_xy.min(axis=0).tolist(), *np.ptp(warped_xy, axis=0).tolist()]
