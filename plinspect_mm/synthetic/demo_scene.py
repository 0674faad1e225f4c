"""A rendered view from a drone: fields, a track and trees, under two circuits of wires."""

import cv2
import numpy as np

from plinspect_mm.synthetic.assemblies import AssemblyStyle, add_assembly, add_lattice
from plinspect_mm.synthetic.fittings import FittingBuilder, StringStyle
from plinspect_mm.synthetic.solids import Camera, SolidScene, compute_rotation
from plinspect_mm.synthetic.tower_scene import draw_scene
from plinspect_mm.synthetic.wires import RenderedWire, draw_wire

_WIDTH, _HEIGHT = 1920, 1080


def render_scene(seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return a BGR image and the boolean mask of its five wires."""
    rng = np.random.default_rng(seed)
    image = _render_ground(rng)
    wires = [
        *(RenderedWire((700 + 170 * i, 540), 1.15 + 0.02 * i, 1e-5, 5, 205) for i in range(3)),
        *(RenderedWire((960, 700 + 90 * i), 0.1, -6e-5, 4, 185) for i in range(2)),
    ]
    mask = np.any([draw_wire(image, wire, rng) < 0 for wire in wires], axis=0)
    return cv2.GaussianBlur(image, (0, 0), 0.6), mask


def render_tower_scene(seed: int = 0) -> np.ndarray:
    """Return a BGR image of two strain assemblies on a crossarm, with their conductors."""
    rng = np.random.default_rng(seed)
    image = cv2.GaussianBlur(_render_ground(rng), (0, 0), 2.5)  # the ground is out of focus
    string = StringStyle(
        False, length=2.4, radius=0.14, pitch=0.146, color=np.array([175, 185, 100])
    )
    for target_xy, distance, scale in (((330, 170), 22, 125), ((170, 470), 14, 200)):
        rotation = compute_rotation(azimuth=0.35, elevation=0.75, roll=0)
        camera = Camera(rotation, np.zeros(3), np.array(target_xy), distance, scale)
        scene = SolidScene(camera, light_xy=np.array([0.0, -1]))
        builder = FittingBuilder(scene, np.array([185, 182, 178]), rng)
        add_assembly(builder, AssemblyStyle(True, string, is_double=True, conductor_count=2))
        add_lattice(builder, np.array([-4, 1, 0.5]), np.array([-0.1, 0, 0.15]), 1.2)
        draw_scene(image, scene, rng)
    return image


def _sample_noise(cell_size: int, rng: np.random.Generator) -> np.ndarray:
    coarse = rng.standard_normal((_HEIGHT // cell_size + 2, _WIDTH // cell_size + 2), np.float32)
    return cv2.resize(coarse, (_WIDTH, _HEIGHT), interpolation=cv2.INTER_CUBIC)[..., None]


def _render_ground(rng: np.random.Generator) -> np.ndarray:
    def blend(background: np.ndarray, foreground: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        return background + (foreground - background) * alpha.clip(0, 1)

    dryness = 0.4 + 0.4 * _sample_noise(400, rng) + 0.2 * _sample_noise(60, rng)
    ground = blend(np.array([58, 112, 84]), np.array([92, 138, 150]), dryness)

    y, x = np.ogrid[:_HEIGHT, :_WIDTH]
    track_distance = np.abs(y - 260 - 130 * np.sin(x / 420))[..., None] + 4 * _sample_noise(14, rng)
    ground = blend(ground, np.array([135, 155, 168]), (42 - track_distance) / 10)

    tree_cover = 5 * (_sample_noise(260, rng) + 0.35 * _sample_noise(36, rng) - 0.6)
    shadows = np.pad(tree_cover, ((16, 0), (22, 0), (0, 0)), 'edge')[:_HEIGHT, :_WIDTH]
    ground *= 1 - 0.45 * shadows.clip(0, 1)
    crowns = np.array([38, 78, 48]) * (
        1 + 0.22 * _sample_noise(22, rng) + 0.18 * _sample_noise(7, rng)
    )
    ground = blend(ground, crowns, tree_cover)
    grain = 1 + 0.05 * _sample_noise(8, rng) + 0.07 * _sample_noise(2, rng)
    return (ground * grain).clip(0, 255).astype(np.uint8)
