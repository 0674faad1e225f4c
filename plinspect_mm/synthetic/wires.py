"""Render wires onto an image, with their exact mask."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class RenderedWire:
    """A parabola through `center_xy`, heading along `angle` (radians), `width` pixels wide."""

    center_xy: np.ndarray | tuple[float, float]
    angle: float
    sag: float
    width: float
    brightness: float
    opacity: float = 1.0


def draw_wire(
    image: np.ndarray, wire: RenderedWire, rng: np.random.Generator, stranded: bool = True
) -> np.ndarray:
    """Draw a shaded cylinder on a uint8 BGR image, in place.

    Args:
        stranded: Add the twisted texture of a conductor.

    Returns:
        The (H, W) signed distance to the wire's edge, in pixels; negative inside the wire.
    """
    x = np.arange(image.shape[1], dtype=np.float32) - np.float32(wire.center_xy[0])
    y = np.arange(image.shape[0], dtype=np.float32)[:, None] - np.float32(wire.center_xy[1])
    cos, sin = np.float32(np.cos(wire.angle)), np.float32(np.sin(wire.angle))
    along = x * cos + y * sin
    across = y * cos - x * sin - np.float32(wire.sag) * along**2
    distance = np.abs(across) - np.float32(wire.width / 2)

    softness = rng.uniform(1, 2) + wire.width * rng.uniform(0, 0.08)
    is_covered = distance < softness / 2
    along, position = along[is_covered], np.clip(2 * across[is_covered] / wire.width, -1, 1)
    lit_side = np.cos(np.arcsin(position) - rng.uniform(-1, 1))
    shading = 1 + rng.uniform(0.1, 0.7) * (lit_side - 0.7)
    strands = 1 + stranded * rng.uniform(0, 0.2) * np.sin(
        along * rng.uniform(1, 4) / wire.width + 3 * position
    )
    glint = 1 + rng.uniform(0, 0.25) * np.sin(along / rng.uniform(40, 200) + rng.uniform(0, 7))
    tint = wire.brightness * rng.normal(1, 0.035, 3)
    color = np.clip((shading * strands * glint)[:, None] * tint, 0, 255)
    alpha = np.clip(0.5 - distance[is_covered] / softness, 0, 1)[:, None] * rng.uniform(0.75, 1)
    alpha *= wire.opacity
    image[is_covered] = image[is_covered] * (1 - alpha) + color * alpha
    return distance


def sample_wires(size: int, rng: np.random.Generator) -> list[RenderedWire]:
    """Sample 1 to 4 parallel, paired or crossing wires for a square crop of side `size`."""
    angle = rng.uniform(0, np.pi)
    # Wide wires are rare, because they cause false positives on poles.
    mean_width = 11 ** rng.random() if rng.random() < 0.85 else 11 * 4 ** rng.random()
    wires: list[RenderedWire] = []
    for _ in range(rng.integers(1, 5)):
        width = mean_width * rng.uniform(0.7, 1.3)
        heading = angle + (rng.normal(0, 0.04) if rng.random() < 0.65 else rng.uniform(0, np.pi))
        center = rng.uniform(0, size, 2)
        if wires and rng.random() < 0.25:
            heading, spacing = wires[-1].angle, width * rng.uniform(2, 5)
            center = wires[-1].center_xy + spacing * np.array([-np.sin(heading), np.cos(heading)])
        brightness = rng.uniform(110, 250) if rng.random() < 0.65 else rng.uniform(10, 90)
        wires.append(RenderedWire(center, heading, rng.normal(0, 6e-5), width, brightness))
    return wires


def sample_distant_wires(size: int, rng: np.random.Generator) -> list[RenderedWire]:
    """Sample thin, dark wires whose contrast can be so low that they show only against a sky."""
    opacity = 0.07 ** rng.random()
    return [
        replace(wire, width=3 ** rng.random(), brightness=rng.uniform(0, 50), opacity=opacity)
        for wire in sample_wires(size, rng)
    ]
