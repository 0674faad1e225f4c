"""The classical baseline: treat every long edge from the line segment detector (LSD) as a wire."""

import cv2
import numpy as np

from plinspect_mm.geometry.cdgfa.settings import compute_length_scale


def draw_line_segments(image: np.ndarray, min_length: float) -> np.ndarray:
    """Detect line segments with LSD and rasterize each at its detected width.

    Args:
        image: (H, W, 3) BGR image.
        min_length: Minimum segment length in pixels of a 4K image, scaled with the diagonal.

    Returns:
        (H, W) boolean mask.
    """
    gray = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    mask = np.zeros_like(gray)
    segments, widths, *_ = cv2.createLineSegmentDetector().detect(gray)
    if segments is not None:
        ends_xy = segments.reshape(-1, 2, 2)
        lengths = np.linalg.norm(ends_xy[:, 0] - ends_xy[:, 1], axis=1)
        keep = lengths >= min_length * compute_length_scale(gray.shape)
        kept_ends_xy = ends_xy[keep].round().astype(int).tolist()
        for (start_xy, end_xy), width in zip(kept_ends_xy, widths.ravel()[keep], strict=True):
            cv2.line(mask, start_xy, end_xy, 1, max(round(width), 1))
    return mask.view(bool)
