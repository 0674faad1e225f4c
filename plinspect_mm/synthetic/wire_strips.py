"""Render the strip of a wire, often one of a bundle, over a real background."""

from dataclasses import replace

import cv2
import numpy as np

from plinspect_mm.geometry.line_strips import END_COLUMNS, STRIP_SIZE, extract_strip
from plinspect_mm.synthetic.camera import simulate_sensor
from plinspect_mm.synthetic.wires import RenderedWire, draw_wire

_WIDTH, _HEIGHT = 256, 176
_END_WIDTH = _WIDTH * END_COLUMNS // STRIP_SIZE


def render_wire_strip(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a strip, as from `extract_strip`, of a wire drawn at a random location of `image`."""
    background = _cut_background(image, rng)
    canvas, center_xy = background.copy(), np.array([_WIDTH, _HEIGHT]) / 2
    wire = RenderedWire(
        center_xy,
        angle=0,
        sag=rng.normal(0, 1e-3) * (rng.random() < 0.3),
        width=2 * 12 ** rng.random(),
        brightness=rng.uniform(20, 240),
        opacity=min(rng.uniform(0.4, 1.6), 1),
    )
    for _ in range(rng.choice(4, p=[0.35, 0.3, 0.1, 0.25])):
        spacing = rng.choice([-1, 1]) * rng.uniform(1.5 * wire.width, 40 + 2 * wire.width)
        neighbor = replace(
            wire, center_xy=(_WIDTH / 2, _HEIGHT / 2 + spacing), angle=rng.normal(0, 0.03)
        )
        draw_wire(canvas, neighbor, rng)
    draw_wire(canvas, wire, rng)
    if rng.random() < 0.5:  # a fitting or a tower member that crosses the wire
        crossing_xy = rng.uniform(0, _WIDTH), _HEIGHT / 2
        angle, width = rng.uniform(0.4, 2.7), rng.uniform(3, 14)
        draw_wire(canvas, RenderedWire(crossing_xy, angle, 0, width, rng.uniform(20, 240)), rng)
    for columns in (slice(_END_WIDTH), slice(-_END_WIDTH, None)):
        if rng.random() < 0.4:  # the wire ends, or is occluded
            canvas[:, columns] = background[:, columns]
    along = np.linspace(_END_WIDTH, _WIDTH - _END_WIDTH, 9) - center_xy[0]
    across = wire.sag * along**2 + rng.normal(0, rng.uniform(0.2, 1), len(along))
    canvas = simulate_sensor(canvas, rng.uniform(1, 2), rng)
    rows, columns_x = np.ogrid[-_HEIGHT // 2 : _HEIGHT // 2, -_WIDTH // 2 : _WIDTH // 2]
    for direction in (-1, 1):
        if rng.random() < 0.4:  # an oblique image border
            canvas[direction * columns_x + rng.normal(0, 0.5) * rows > along[-1]] = 0
    return extract_strip(canvas, center_xy + np.column_stack([along, across]))


def _cut_background(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a rotated patch, compressed horizontally as the strip of a longer line is."""
    angle = rng.uniform(0, 2 * np.pi)
    cos, sin = np.cos(angle), np.sin(angle)
    linear = np.array([[cos, -sin], [sin, cos]]) * [8 ** rng.random(), 1] * rng.uniform(0.5, 1)
    shift = rng.uniform(0.2, 0.8, 2) * image.shape[1::-1] - linear @ (_WIDTH / 2, _HEIGHT / 2)
    return cv2.warpAffine(
        image,
        np.column_stack([linear, shift]),
        (_WIDTH, _HEIGHT),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REFLECT,
    )
