"""Render a random assembly of fittings onto an image, with the exact box of each fitting."""

import cv2
import numpy as np

from plinspect_mm.synthetic.assemblies import AssemblyStyle, add_assembly, add_lattice
from plinspect_mm.synthetic.fittings import FittingBuilder
from plinspect_mm.synthetic.solids import Camera, SolidScene, compute_rotation

_MAX_AXIS_ALIGNMENT = 0.8  # the cosine beyond which a string hides the fittings at its end


def sample_tower_scene(
    size_wh: tuple[int, int], scale: float, rng: np.random.Generator
) -> SolidScene:
    """Return an assembly and part of its tower, in random colors and from a random viewpoint.

    Args:
        scale: Pixels per meter, for a string of 3 m. Shorter strings are seen from nearer.
    """
    is_backlit = rng.random() < 0.15
    brightness = rng.uniform(0.2, 0.55) if is_backlit else rng.uniform(0.7, 1.25)
    style = AssemblyStyle.sample(brightness, rng)
    axis, length = style.string_frame[0], style.string.length
    while True:
        roll = rng.normal(0, 0.15) if rng.random() < 0.7 else rng.uniform(0, 2 * np.pi)
        rotation = compute_rotation(rng.uniform(0, 2 * np.pi), rng.uniform(-0.6, 1.3), roll)
        if abs(rotation[2] @ axis) < _MAX_AXIS_ALIGNMENT:
            break
    target = (length + 1) * rng.uniform(0.45, 1.05) * axis
    target_xy = rng.uniform(0.3, 0.7, 2) * size_wh
    camera = Camera(rotation, target, target_xy, rng.uniform(9, 25), scale * (3 / length) ** 0.5)
    light_angle = rng.normal(-np.pi / 2, 0.8)
    scene = SolidScene(camera, np.array([np.cos(light_angle), np.sin(light_angle)]))

    metal = rng.uniform(70, 195) * brightness * rng.normal([1.03, 1, 0.98], 0.025)
    builder = FittingBuilder(scene, metal, rng)
    add_assembly(builder, style)
    steel = rng.uniform(110, 200) * brightness * rng.normal(1, 0.025, 3)
    builder = FittingBuilder(scene, steel, rng)
    add_lattice(builder, np.array([0, rng.choice([-5, 5]), 0.5]), np.array([-0.1, 0, 0.15]), 1.2)
    if rng.random() < 0.4:  # the tower's body, in front of the assembly or behind it
        position = (
            target * rng.uniform(0, 0.8) + rng.uniform(-3, 6) * rotation[2] + rng.normal(0, 0.8, 3)
        )
        add_lattice(
            builder, position - [0, 0, 6], position + np.array([0, 0, 6]), rng.uniform(1.5, 3.5)
        )
    return scene


def draw_scene(image: np.ndarray, scene: SolidScene, rng: np.random.Generator) -> np.ndarray:
    """Draw `scene` on a uint8 BGR image in place, with uneven light. Return its (H, W) alpha."""
    size_wh = image.shape[1], image.shape[0]
    layer = cv2.GaussianBlur(scene.render(size_wh), (0, 0), rng.uniform(0.4, 0.9))
    colors, alpha = cv2.cvtColor(layer, cv2.COLOR_BGRA2BGR), layer[..., 3].copy()
    for cell_size in (40, 4):  # shadows, and stains
        shape = size_wh[1] // cell_size + 2, size_wh[0] // cell_size + 2
        gains = rng.normal(128, rng.uniform(3, 20), shape).clip(0, 255).astype(np.uint8)
        colors = cv2.multiply(colors, cv2.merge([cv2.resize(gains, size_wh)] * 3), scale=1 / 128)
    cv2.add(cv2.multiply(image, cv2.merge([255 - alpha] * 3), scale=1 / 255), colors, image)
    return alpha
