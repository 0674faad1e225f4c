"""Solid models of single fittings, with typical dimensions in meters.

Each function takes a frame, a (3, 3) array whose rows are unit vectors: along the string or the
conductor, sideways, and up.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from plinspect_mm.synthetic.solids import SolidScene

FITTING_CLASSES = (
    'insulator', 'damper', 'spacer', 'grading ring', 'yoke plate', 'suspension clamp',
    'strain clamp',
)  # fmt: skip
_INSULATOR_COLORS = (  # BGR: glass, porcelain and silicone rubber
    (170, 180, 95), (165, 190, 165), (45, 55, 105), (60, 58, 78), (215, 215, 215), (140, 135, 130),
    (70, 70, 160), (55, 52, 52), (170, 130, 95),
)  # fmt: skip


@dataclass(frozen=True)
class StringStyle:
    """The shape and the BGR color of an insulator string."""

    is_composite: bool
    length: float
    radius: float
    pitch: float
    color: np.ndarray

    @classmethod
    def sample(cls, length: float, brightness: float, rng: np.random.Generator) -> Self:
        """Sample a string of cap-and-pin discs, or a composite rod with thin sheds."""
        color = rng.choice(_INSULATOR_COLORS) * rng.normal(1, 0.06, 3) * brightness
        if rng.random() < 0.3:
            return cls(True, length, rng.uniform(0.05, 0.1), rng.uniform(0.045, 0.08), color)
        return cls(False, length, rng.uniform(0.12, 0.18), rng.uniform(0.11, 0.17), color)


class FittingBuilder:
    """Adds annotated fittings to `scene`, in shades of the BGR color `metal`."""

    def __init__(self, scene: SolidScene, metal: np.ndarray, rng: np.random.Generator) -> None:
        self.scene, self.metal, self.rng = scene, metal, rng

    def sample_metal(self) -> np.ndarray:
        return self.metal * self.rng.uniform(0.75, 1.2)

    def add_strings(self, starts: np.ndarray, axis: np.ndarray, style: StringStyle) -> None:
        """Add parallel strings from the (N, 3) `starts`. Strings that touch share a box."""
        offset_xy, axis_xy = (
            np.array([starts[-1] - starts[0], axis]) @ self.scene.camera.rotation[:2].T
        )
        separation = abs(np.linalg.det([offset_xy, axis_xy])) / (np.linalg.norm(axis_xy) + 1e-6)
        for group in [starts] if separation < 2.4 * style.radius else starts[:, None]:
            with self.scene.annotate('insulator'):
                for start in group:
                    self._add_string(start, axis, style)

    def _add_string(self, start: np.ndarray, axis: np.ndarray, style: StringStyle) -> None:
        centers = start + np.arange(style.pitch / 2, style.length, style.pitch)[:, None] * axis
        if style.is_composite:
            self.scene.add_tube([start, start + style.length * axis], 0.022, 0.8 * style.color)
            self.scene.add_discs(centers[::2], axis, style.radius, style.color)
            self.scene.add_discs(centers[1::2], axis, 0.8 * style.radius, style.color)
            return
        for offset, size, brightness in ((0.025, 0.9, 0.7), (0, 1, 1), (-0.022, 0.72, 1.05)):
            color = brightness * style.color
            self.scene.add_discs(centers + offset * axis, axis, size * style.radius, color)
        for offset in (0.05, 0.075, 0.1):  # the caps
            self.scene.add_discs(centers - offset * axis, axis, 0.045, 0.8 * self.metal)

    def add_links(self, start: np.ndarray, end: np.ndarray) -> None:
        """Add a chain of shackles and straps, which belong to no class."""
        link_count = int(np.linalg.norm(end - start) / 0.13) + 1
        for ends in pairwise(np.linspace(start, end, link_count + 1)):
            self.scene.add_tube(ends, self.rng.uniform(0.013, 0.035), self.sample_metal())

    def add_yoke(self, apex: np.ndarray, base_corners: np.ndarray) -> None:
        """Add a triangular or trapezoidal plate between `apex` and the (2, 3) `base_corners`."""
        center = base_corners.mean(0)
        half_base, height = 1.12 * (base_corners[1] - center), apex - center
        top_width, shoulder = self.rng.choice([0.12, 0.12, 0.5, 0.9]), self.rng.uniform(0.05, 0.3)
        outline = [(1, -0.15), (1, shoulder), (top_width, 1.15)]
        outline += [(-x, y) for x, y in reversed(outline)]
        color = self.sample_metal()
        with self.scene.annotate('yoke plate'):
            self.scene.add_plate(center + np.array(outline) @ [half_base, height], 0.012, color)
        toward_camera = -0.01 * self.scene.camera.rotation[2]
        for point in (apex, *base_corners):  # bolts
            self.scene.add_tube([point, point + toward_camera], 0.02, 0.6 * color)

    def add_ring(self, center: np.ndarray, half_axes: np.ndarray, support: np.ndarray) -> None:
        """Add a circular or racetrack ring with (2, 3) `half_axes`, with struts to `support`."""
        angles, exponent = np.linspace(0, 2 * np.pi, 33), self.rng.uniform(0.45, 0.8)
        circle = np.column_stack([np.cos(angles), np.sin(angles)])
        lengths = np.linalg.norm(half_axes, axis=1)
        is_circular = np.isclose(*lengths)
        points = (
            center + np.sign(circle) * abs(circle) ** (1 if is_circular else exponent) @ half_axes
        )
        color, radius = self.sample_metal(), self.rng.uniform(0.015, 0.03)
        with self.scene.annotate('grading ring'):
            for index in range(0, 32, 8):  # quarters, so that each has its own depth
                self.scene.add_tube(points[index : index + 9], radius, color)
        for point in points[[8, 24]]:
            self.scene.add_tube([point, support], 0.012, color)

    def add_damper(self, point: np.ndarray, frame: np.ndarray) -> None:
        """Hang a Stockbridge damper from the conductor at `point`."""
        rng, center = self.rng, point - self.rng.uniform(0.05, 0.09) * frame[2]
        half_length, radius, color = (
            rng.uniform(0.16, 0.26),
            rng.uniform(0.024, 0.036),
            self.sample_metal(),
        )
        weight_color = color * rng.uniform(0.4, 1)
        with self.scene.annotate('damper'):
            self.scene.add_tube([point, center], 0.02, color)
            self.scene.add_tube(
                center + np.outer([-half_length, half_length], frame[0]), 0.007, color
            )
            for sign in (-1, 1):
                ends = sign * half_length * np.array([rng.uniform(0.45, 0.6), 1])
                self.scene.add_tube(center + np.outer(ends, frame[0]), radius, weight_color)

    def add_spacer(self, conductor_points: np.ndarray, frame_size: float) -> None:
        """Join (N, 3) conductors by arms to a frame of relative `frame_size`; 0 gives a cross."""
        center, color = conductor_points.mean(0), self.sample_metal()
        corners = center + frame_size * (conductor_points - center)
        radius = self.rng.uniform(0.014, 0.026)
        with self.scene.annotate('spacer'):
            self.scene.add_tube([*corners, corners[0]], radius, color)
            for corner, point in zip(corners, conductor_points, strict=True):
                self.scene.add_tube([corner, point], radius, color)
                self.scene.add_tube([point, point], 1.6 * radius, color)

    def add_suspension_clamp(self, point: np.ndarray, frame: np.ndarray) -> None:
        """Add a boat-shaped clamp around the conductor at `point`, with a hanger 0.1 m high."""
        half_length, color = self.rng.uniform(0.1, 0.18), self.sample_metal()
        outline = [
            (-half_length, -0.02),
            (0, -0.035),
            (half_length, -0.02),
            (0.03, 0.04),
            (0.02, 0.1),
            (-0.02, 0.1),
            (-0.03, 0.04),
        ]
        with self.scene.annotate('suspension clamp'):
            self.scene.add_plate(point + np.array(outline) @ frame[::2], 0.018, color)
            self.scene.add_tube(
                point + np.outer([-half_length, half_length], frame[0]), 0.028, color
            )
            for along in (-half_length / 2, half_length / 2):  # U-bolts
                bolt = np.array([(along, 0.04), (along, -0.06)])
                self.scene.add_tube(point + bolt @ frame[::2], 0.012, 0.8 * color)

    def add_strain_clamp(
        self, start: np.ndarray, frame: np.ndarray, is_bolted: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add a bolted or a compression clamp. Return the starts of its conductor and jumper."""
        color, size = self.sample_metal(), self.rng.uniform(0.85, 1.2)

        def place(*along_up: tuple[float, float]) -> np.ndarray:
            return start + size * np.array(along_up) @ frame[::2]

        with self.scene.annotate('strain clamp'):
            if is_bolted:
                self.scene.add_plate(place((0, 0), (0.26, 0), (0.12, -0.1)), 0.015, color)
                body = place((0.28, 0), (0.18, -0.03), (0.11, -0.12), (0.08, -0.3))
                self.scene.add_tube(body, 0.028, color)
                for up in (-0.14, -0.2, -0.26):  # U-bolts
                    self.scene.add_tube(place((0.02, up), (0.16, up - 0.02)), 0.013, 0.8 * color)
                return body[0], body[-1]
            body, lug = place((0, 0), (0.55, 0)), place((0.1, 0), (0.06, -0.13), (-0.02, -0.3))
            self.scene.add_tube(body, 0.03, color)
            self.scene.add_tube(lug, 0.027, color)
            return body[-1], lug[-1]
