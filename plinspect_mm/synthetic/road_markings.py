"""Render hard negatives for the wire network: dashed, curved and solid lines, and parking bays."""

import cv2
import numpy as np


def draw_road_markings(image: np.ndarray, rng: np.random.Generator) -> None:
    """Draw worn paint, lit like the ground under it, on a square uint8 BGR image, in place."""
    size = len(image)
    kind = rng.choice(['dashes', 'bays', 'bend', 'solid'])
    width = 9 ** rng.random()
    angle = rng.uniform(0, 2 * np.pi)
    axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    origin_xy = rng.uniform(0.2, 0.8, 2) * size
    strokes = [
        16 * (stroke @ axes + origin_xy) for stroke in _sample_strokes(kind, size, width, rng)
    ]
    paint = np.zeros((size, size), np.uint8)
    points = [stroke.astype(np.int32) for stroke in strokes]
    cv2.polylines(paint, points, False, 255, max(round(width), 1), cv2.LINE_AA, shift=4)

    pixels = np.nonzero(paint)
    ground = cv2.blur(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (9, 9))
    illumination = np.sqrt((ground[pixels] + 5.0) / (ground.mean() + 5)).clip(0.3, 1.2)[:, None]
    wear = cv2.resize(rng.random((size // 6 + 1,) * 2, np.float32), (size, size))[pixels]
    alpha = (paint[pixels] / 255 * rng.uniform(0.5, 1) * (1 - rng.uniform(0, 0.6) * wear))[:, None]
    is_yellow = kind == 'solid' or rng.random() < 0.15
    color = rng.uniform(160, 255) * np.array([rng.uniform(0.15, 0.5), 0.82, 1] if is_yellow else 1)
    image[pixels] = image[pixels] * (1 - alpha) + (illumination * color).clip(0, 255) * alpha


def _sample_strokes(
    kind: str, size: int, width: float, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return (N, 2) polylines around the origin, as (along, across) coordinates."""
    if kind == 'dashes':
        dash = width * rng.uniform(6, 25)
        starts = np.arange(-size, size, dash * rng.uniform(1.6, 3.5))
        lanes = np.arange(rng.integers(1, 4)) * width * rng.uniform(15, 35)
        return [np.array([[x, y], [x + dash, y]]) for x in starts for y in lanes]
    if kind == 'bays':
        pitch = width * rng.uniform(10, 22)
        depth = min(pitch * rng.uniform(1.7, 2.5), 0.3 * size)
        offsets = (np.arange(count := rng.integers(3, 12)) - count / 2) * pitch
        shear = depth * rng.choice([0, rng.uniform(0, 0.8)])
        return [np.array([[x, 0], [x + shear, depth]]) for x in offsets]
    along = np.linspace(-size, size, 80)
    if kind == 'bend':  # an S-curve, which a hanging wire never forms
        wavelength = size * rng.uniform(0.06, 0.16)
        across = wavelength * rng.uniform(0.3, 0.9) * np.sin(along / wavelength + rng.uniform(0, 7))
    else:
        across = rng.normal(0, 1e-4) * along**2
    offsets = np.arange(rng.integers(1, 3)) * width * rng.uniform(2, 3)
    return [np.column_stack([along, across + offset]) for offset in offsets]
