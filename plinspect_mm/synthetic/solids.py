"""Draw shaded tubes, discs and plates in perspective, and compute the boxes of their objects."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from numpy.typing import ArrayLike

SUPERSAMPLING = 2
_SUBPIXEL_BITS = 3
_DISC_HALF_THICKNESS = 0.008  # meters

type _DrawFunction = Callable[[np.ndarray], None]


@dataclass(frozen=True)
class Camera:
    """A pinhole camera. World coordinates are in meters, with z up.

    Attributes:
        rotation: (3, 3), whose rows are the image's x and y axes and the viewing direction.
        target: The (3,) point that appears at `target_xy`, in pixels.
        distance: From the camera to `target`.
        scale: Pixels per meter at `target`.
    """

    rotation: np.ndarray
    target: np.ndarray
    target_xy: np.ndarray
    distance: float
    scale: float

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (N, 2) pixel positions of (N, 3) `points`, and the (N,) scale at each."""
        local = (points - self.target) @ self.rotation.T
        scales = self.scale / np.maximum(1 + local[:, 2] / self.distance, 0.4)
        return self.target_xy + local[:, :2] * scales[:, None], scales


def compute_rotation(azimuth: float, elevation: float, roll: float) -> np.ndarray:
    """Return a `Camera.rotation`. At 0 radians it looks along y; `elevation` tilts it down."""
    right = np.array([np.cos(azimuth), np.sin(azimuth), 0])
    forward = np.cos(elevation) * np.cross([0, 0, 1], right) - [0, 0, np.sin(elevation)]
    down = np.cross(forward, right)
    cos, sin = np.cos(roll), np.sin(roll)
    return np.array([cos * right + sin * down, cos * down - sin * right, forward])


class SolidScene:
    """Collects solids, and paints them from far to near.

    Args:
        light_xy: The unit vector toward the light, in the image.

    Attributes:
        objects: The class name and the box, in pixels, of each `annotate` block.
    """

    def __init__(self, camera: Camera, light_xy: np.ndarray) -> None:
        self.camera, self.light_xy = camera, light_xy
        self.objects: list[tuple[str, np.ndarray]] = []
        self._solids: list[tuple[float, _DrawFunction]] = []  # each with its scale
        self._corners: list[np.ndarray] = []

    @contextmanager
    def annotate(self, class_name: str) -> Iterator[None]:
        """Record the solids that the block adds as one object."""
        self._corners = []
        yield
        corners_xy = np.vstack(self._corners)
        self.objects.append((class_name, np.hstack([corners_xy.min(0), corners_xy.max(0)])))

    def add_tube(self, points: ArrayLike, radius: float, color: np.ndarray) -> None:
        """Add a tube along an (N, 3) polyline. All of it is painted at its median depth."""
        points_xy, scales = self.camera.project(np.asarray(points))
        scale = float(np.sort(scales)[len(scales) // 2])
        self._corners += [points_xy - radius * scale, points_xy + radius * scale]
        draw = partial(_draw_tube, points_xy, radius * scale, color, self.light_xy)
        self._solids.append((scale, draw))

    def add_plate(self, corners: ArrayLike, half_thickness: float, color: np.ndarray) -> None:
        """Add a flat polygon with (N, 3) `corners`."""
        corners_xy, scales = self.camera.project(np.asarray(corners))
        scale = float(scales.mean())
        self._corners += [corners_xy - half_thickness * scale, corners_xy + half_thickness * scale]
        self._solids.append(
            (scale, partial(_draw_plate, corners_xy, half_thickness * scale, color))
        )

    def add_discs(
        self, centers: np.ndarray, normal: np.ndarray, radius: float, color: np.ndarray
    ) -> None:
        """Add a disc at each of the (N, 3) `centers`, perpendicular to the unit vector `normal`."""
        centers_xy, scales = self.camera.project(centers)
        x, y, z = self.camera.rotation @ normal
        axes = scales[:, None] * [radius * abs(z) + _DISC_HALF_THICKNESS, radius]
        angle = np.arctan2(y, x)
        cos, sin = np.cos(angle), np.sin(angle)
        extents = np.sqrt(axes**2 @ np.square([[cos, sin], [sin, cos]]))
        self._corners += [centers_xy - extents, centers_xy + extents]
        layers = [  # a dark rim, the body and a highlight
            (
                _to_fixed_point(centers_xy + self.light_xy * shift * axes[:, :1]).tolist(),
                _to_fixed_point(axes * size).tolist(),
                _shade(color, brightness),
            )
            for shift, size, brightness in ((0, 1, 0.55), (0.2, 0.85, 1), (0.5, 0.45, 1.3))
        ]
        for index, scale in enumerate(scales.tolist()):
            self._solids.append(
                (scale, partial(_draw_disc, layers, index, float(np.degrees(angle))))
            )

    def render(self, size_wh: tuple[int, int]) -> np.ndarray:
        """Return an (H, W, 4) uint8 BGRA image, with colors premultiplied by alpha."""
        canvas = np.zeros((size_wh[1] * SUPERSAMPLING, size_wh[0] * SUPERSAMPLING, 4), np.uint8)
        for _, draw in sorted(self._solids, key=lambda solid: solid[0]):
            draw(canvas)
        return cv2.resize(canvas, size_wh, interpolation=cv2.INTER_AREA)


def _to_fixed_point(values: np.ndarray) -> np.ndarray:
    return np.rint(values * (SUPERSAMPLING << _SUBPIXEL_BITS)).astype(np.int32)


def _shade(color: np.ndarray, brightness: float) -> list[float]:
    return [*(color * brightness).tolist(), 255]


def _draw_line(
    canvas: np.ndarray,
    points_xy: np.ndarray,
    radius: float,
    bgra: list[float],
    is_closed: bool = False,
) -> None:
    thickness = max(round(2 * radius * SUPERSAMPLING), 1)
    cv2.polylines(
        canvas, [_to_fixed_point(points_xy)], is_closed, bgra, thickness, shift=_SUBPIXEL_BITS
    )


def _draw_tube(
    points_xy: np.ndarray,
    radius: float,
    color: np.ndarray,
    light_xy: np.ndarray,
    canvas: np.ndarray,
) -> None:
    for shift, size, brightness in ((0, 1, 0.6), (0.25, 0.7, 0.95), (0.45, 0.3, 1.2)):
        _draw_line(
            canvas, points_xy + shift * radius * light_xy, size * radius, _shade(color, brightness)
        )


def _draw_plate(
    corners_xy: np.ndarray, half_thickness: float, color: np.ndarray, canvas: np.ndarray
) -> None:
    _draw_line(canvas, corners_xy, half_thickness, _shade(color, 0.7), is_closed=True)
    cv2.fillPoly(canvas, [_to_fixed_point(corners_xy)], _shade(color, 1), shift=_SUBPIXEL_BITS)


def _draw_disc(
    layers: list[tuple[list[list[int]], list[list[int]], list[float]]],
    index: int,
    degrees: float,
    canvas: np.ndarray,
) -> None:
    for centers, axes, bgra in layers:
        cv2.ellipse(
            canvas, centers[index], axes[index], degrees, 0, 360, bgra, -1, shift=_SUBPIXEL_BITS
        )
