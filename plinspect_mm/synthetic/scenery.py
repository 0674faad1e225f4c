"""Render scenery that is rare in the training images: skies, roads and poles."""

import cv2
import numpy as np

from plinspect_mm.synthetic.road_markings import draw_road_markings
from plinspect_mm.synthetic.wires import RenderedWire, draw_wire


def _sample_smooth_noise(
    size: int, cells: int, rng: np.random.Generator, stretch: int = 1
) -> np.ndarray:
    grid = rng.standard_normal((cells, max(cells // stretch, 2)), np.float32)
    return cv2.resize(grid, (size, size), interpolation=cv2.INTER_CUBIC)


def render_sky(size: int, rng: np.random.Generator) -> np.ndarray:
    """Return a clear or cloudy sky as a (size, size, 3) uint8 BGR image."""
    roughness, stretch = rng.uniform(0.3, 0.8), int(rng.choice([1, 2, 4, 8]))
    clouds = sum(
        roughness**n * _sample_smooth_noise(size, 3 * 2**n, rng, stretch) for n in range(5)
    )
    blueness = rng.uniform(-0.05, 0.4)
    color = rng.uniform(70, 230) * np.array([1 + blueness / 2, 1, 1 - blueness], np.float32)
    return np.clip(color + np.atleast_3d(clouds) * 30 ** rng.random(), 0, 255).astype(np.uint8)


def draw_ground_marks(image: np.ndarray, rng: np.random.Generator) -> None:
    """Draw a road or road markings on a square uint8 BGR image, in place."""
    (draw_road if rng.random() < 2 / 3 else draw_road_markings)(image, rng)


def draw_road(image: np.ndarray, rng: np.random.Generator) -> None:
    """Draw a footpath, or a road with curbs and lane lines, on a square uint8 image, in place."""
    size, angle = len(image), rng.uniform(0, 2 * np.pi)
    x, y = np.arange(size, dtype=np.float32) - size * rng.uniform(0.2, 0.8, (2, 1)).astype('f')
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    along, across = x * cos + y[:, None] * sin, y[:, None] * cos - x * sin
    is_path = rng.random() < 0.35
    across -= rng.normal(0, 1e-3 if is_path or rng.random() < 0.5 else 5e-5) * along**2

    # Unlike a wire, a road keeps the illumination of the ground under it.
    gray = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.float32)
    illumination = ((cv2.blur(gray, (31, 31)) + 10) / (gray.mean() + 10)) ** rng.uniform(0.1, 0.6)
    illumination *= 1 + rng.uniform(0, 0.06) * _sample_smooth_noise(size, size // 6, rng)
    edge = across + rng.uniform(0, 0.8 if is_path else 0.3) * _sample_smooth_noise(
        size, size // 8, rng
    )
    softness = rng.uniform(1, 2.2)

    def draw_strip(offsets: np.ndarray, width: float, color: np.ndarray, opacity: float) -> None:
        alpha = 0.5 + (width / 2 - np.abs(offsets)) / softness
        is_covered = alpha > 0
        weight = opacity * np.minimum(alpha[is_covered], 1)[:, None]
        image[is_covered] = (
            image[is_covered] * (1 - weight)
            + (illumination[is_covered, None] * color).clip(0, 255) * weight
        )

    def sample_gray(low: float, high: float) -> np.ndarray:
        warmth = rng.normal(0.02, 0.04)
        return rng.uniform(low, high) * np.array([1 - warmth, 1, 1 + warmth])

    if is_path:
        draw_strip(edge, 7 * 5 ** rng.random(), sample_gray(90, 235), rng.uniform(0.6, 1))
        return
    width = 35 * 7 ** rng.random()
    draw_strip(edge, width, sample_gray(45, 165), rng.uniform(0.88, 1))
    if rng.random() < 0.65:
        curb_width = width * rng.uniform(0.02, 0.08)
        draw_strip(np.abs(edge) - width / 2, curb_width, sample_gray(140, 240), rng.uniform(0.6, 1))
    line_width = max(width * rng.uniform(0.012, 0.028), 1)
    for offset in (0, width * rng.uniform(0.12, 0.2), width * rng.uniform(0.38, 0.46)):
        if rng.random() < 0.55:
            tint = [rng.uniform(0.3, 0.7), 0.87, 1] if rng.random() < 0.4 else [1, 1, 1]
            draw_strip(
                np.abs(across) - offset,
                line_width,
                sample_gray(180, 255) * tint,
                rng.uniform(0.4, 1),
            )


def draw_pole(image: np.ndarray, rng: np.random.Generator) -> None:
    """Draw a pole with up to two crossarms on a square uint8 BGR image, in place."""
    size, angle, width = len(image), rng.uniform(0, 2 * np.pi), 5 * 5 ** rng.random()
    top_xy, brightness = rng.uniform(0.15, 0.85, 2) * size, rng.uniform(30, 245)
    heading = np.array([np.cos(angle), np.sin(angle)])

    def draw_bar(start_xy: np.ndarray, direction: np.ndarray, length: float, width: float) -> None:
        unbounded, bar_mask = image.copy(), np.zeros((size, size), np.uint8)
        bar = RenderedWire(start_xy, np.arctan2(*direction[::-1]), 0, width, brightness)
        draw_wire(unbounded, bar, rng, stranded=False)
        along, across = length * direction, width * direction[::-1] * [-1, 1]
        corners_xy = start_xy + np.array([-across, across, along + across, along - across])
        cv2.copyTo(unbounded, cv2.fillPoly(bar_mask, [corners_xy.astype(np.int32)], 1), image)

    draw_bar(top_xy, heading, min(width * rng.uniform(12, 35), 1.3 * size), width)
    for _ in range(rng.integers(3)):  # crossarms
        arm_angle, length = angle + rng.uniform(1, 2.1), width * rng.uniform(4, 14)
        direction = np.array([np.cos(arm_angle), np.sin(arm_angle)])
        center_xy = top_xy + heading * width * rng.uniform(0, 6)
        draw_bar(center_xy - direction * length / 2, direction, length, 0.65 * width)
