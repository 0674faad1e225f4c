"""Random strain and suspension assemblies of fittings, with their conductors and their tower."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from plinspect_mm.synthetic.fittings import FittingBuilder, StringStyle

_CONDUCTOR_LENGTH, _CONDUCTOR_RADIUS = 14.0, 0.014
_BUNDLE_OFFSETS = {  # sideways and up, in meters
    1: [(0, 0)],
    2: [(-0.2, 0), (0.2, 0)],
    4: [(-0.225, 0.225), (0.225, 0.225), (0.225, -0.225), (-0.225, -0.225)],
}


@dataclass(frozen=True)
class AssemblyStyle:
    """What an assembly consists of. It is attached to its tower at the origin."""

    is_strain: bool
    string: StringStyle
    is_double: bool
    conductor_count: int

    @classmethod
    def sample(cls, brightness: float, rng: np.random.Generator) -> Self:
        """Sample a style. Higher voltages have longer strings and more conductors."""
        conductor_count = int(rng.choice([1, 2, 4], p=[0.35, 0.2, 0.45]))
        length = rng.uniform(*{1: (0.5, 1.6), 2: (1.8, 3), 4: (3, 5)}[conductor_count])
        is_strain = rng.random() < 0.6
        is_double = rng.random() < (0.85 if is_strain and conductor_count > 1 else 0.25)
        return cls(
            is_strain, StringStyle.sample(length, brightness, rng), is_double, conductor_count
        )

    @property
    def string_frame(self) -> np.ndarray:
        """The axes of the string, as rows. The conductors run along x."""
        if self.is_strain:
            return np.array([[0.99, 0, -0.14], [0, 1, 0], [0.14, 0, 0.99]])
        return np.array([[0, 0, -1.0], [1, 0, 0], [0, 1, 0]])


def add_assembly(builder: FittingBuilder, style: AssemblyStyle) -> None:
    """Add the strings, the fittings and the conductors of `style` to the builder's scene."""
    end = _add_string_set(builder, style)
    (_add_strain_end if style.is_strain else _add_suspension_end)(builder, style, end)


def add_lattice(builder: FittingBuilder, start: np.ndarray, end: np.ndarray, width: float) -> None:
    """Add a braced girder that tapers from `width` meters at `start` to a third of it at `end`."""
    axis = (end - start) / np.linalg.norm(end - start)
    side = np.cross(axis, [0.3, 0.9, 0.1])
    side /= np.linalg.norm(side)
    square = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1), (1, 1)]) @ [side, np.cross(axis, side)]
    fractions = np.linspace(0, 1, builder.rng.integers(5, 10))[:, None, None]
    joints = start + fractions * (end - start) + (1 - fractions * 2 / 3) * width / 2 * square
    radius = builder.rng.uniform(0.015, 0.035)
    for lower, upper in pairwise(joints):
        for side_index in range(4):
            chord, brace = (
                (lower[side_index], upper[side_index]),
                (lower[side_index], upper[side_index + 1]),
            )
            builder.scene.add_plate(chord, 2 * radius, builder.sample_metal())
            builder.scene.add_plate(brace, radius, builder.sample_metal())
            if radius < 0.028:
                cross_brace = lower[side_index + 1], upper[side_index]
                builder.scene.add_plate(cross_brace, radius, builder.sample_metal())


def _add_string_set(builder: FittingBuilder, style: AssemblyStyle) -> np.ndarray:
    """Add the links, strings, yokes and rings. Return the point that carries the conductors."""
    rng, (axis, side, up), string = builder.rng, style.string_frame, style.string
    apex = rng.uniform(0.1, 0.3 + 0.12 * string.length) * axis
    builder.add_links(np.zeros(3), apex)
    offsets, yoke_height = np.zeros((1, 3)), 0.0
    if style.is_double:
        offsets = np.outer([-1, 1], side) * rng.uniform(0.2, 0.27)
        yoke_height = rng.uniform(0.12, 0.28)
        builder.add_yoke(apex, apex + yoke_height * axis + offsets)
    starts = apex + (yoke_height + 0.12) * axis + offsets
    ends = starts + string.length * axis
    builder.add_strings(starts, axis, string)
    for start, end in zip(starts, ends, strict=True):
        builder.add_links(start - 0.12 * axis, start)
        builder.add_links(end, end + 0.15 * axis)
    live_end = ends.mean(0) + 0.15 * axis
    if style.is_double:
        builder.add_yoke(live_end + yoke_height * axis, live_end + offsets)

    if style.conductor_count > 1 and rng.random() < 0.65:
        radius = string.radius + rng.uniform(0.08, 0.2)
        half_axes = np.array([(radius + np.linalg.norm(offsets[0])) * side, radius * up])
        builder.add_ring(live_end - rng.uniform(0.2, 0.45) * axis, half_axes, live_end)
    if style.is_strain and style.conductor_count == 4:
        half_axes = np.array([rng.uniform(0.45, 0.75) * axis, rng.uniform(0.28, 0.42) * up])
        center, distance = live_end + rng.uniform(0, 0.4) * axis, rng.uniform(0.45, 0.6)
        for sign in (-1, 1):
            builder.add_ring(center + sign * distance * side, half_axes, live_end)
    return live_end + yoke_height * axis


def _add_strain_end(builder: FittingBuilder, style: AssemblyStyle, end: np.ndarray) -> None:
    rng, frame = builder.rng, style.string_frame
    offsets = np.array(_BUNDLE_OFFSETS[style.conductor_count]) @ frame[1:]
    anchors = end + 0.1 * frame[0] + offsets
    if style.conductor_count > 1:
        anchors += 0.2 * frame[0]
        for pair in [anchors] if style.conductor_count == 2 else (anchors[[0, 3]], anchors[1:3]):
            apex = pair.mean(0) - 0.2 * frame[0]
            builder.add_links(end, apex)
            builder.add_yoke(apex, pair)

    is_bolted = style.conductor_count == 1 and rng.random() < 0.6
    sag, reach = rng.uniform(0.6, 1.1) * (style.string.length + 0.6), rng.uniform(0, 0.6)
    fractions = np.linspace(0, 1, 25)[:, None]
    conductor_starts, jumpers = [], []
    for anchor, offset in zip(anchors, offsets, strict=True):
        start = anchor + (0.05 + rng.uniform(0, 0.15) * style.conductor_count) * frame[0]
        builder.add_links(anchor, start)
        conductor_start, lug = builder.add_strain_clamp(start, frame, is_bolted)
        conductor_starts.append(conductor_start)
        # The jumper is a half ellipse to the other side of the tower.
        half_span = end[0] + reach + offset[2]
        jumper = lug + np.hstack(
            [
                half_span * (np.cos(np.pi * fractions) - 1),
                0 * fractions,
                -(sag - offset[2]) * np.sin(np.pi * fractions),
            ]
        )
        builder.scene.add_tube(jumper, _CONDUCTOR_RADIUS, builder.metal)
        jumpers.append(jumper)
    if style.conductor_count > 1:
        frame_size = rng.choice([0, 0.5])
        for index in range(rng.integers(2, 6), 25, rng.integers(4, 8)):
            builder.add_spacer(np.array([jumper[index] for jumper in jumpers]), frame_size)
    _add_span(builder, np.array(conductor_starts), end + offsets + 1.2 * frame[0], frame)


def _add_suspension_end(builder: FittingBuilder, style: AssemblyStyle, end: np.ndarray) -> None:
    frame = np.eye(3)
    offsets = np.array(_BUNDLE_OFFSETS[style.conductor_count]) @ frame[1:]
    points = end + offsets - (offsets[0, 2] + 0.12) * frame[2]
    if style.conductor_count > 1:
        points -= 0.2 * frame[2]
        builder.add_yoke(end, points[:2] + 0.15 * frame[2])
    for point in points:
        builder.add_links(np.array([*point[:2], points[0, 2] + 0.15]), point + 0.1 * frame[2])
        builder.add_suspension_clamp(point, frame)
    for sign in (-1, 1):
        direction = np.array([sign, 0, -builder.rng.uniform(0.02, 0.15)])
        _add_span(builder, points, points, np.array([direction, frame[1], frame[2]]))


def _add_span(
    builder: FittingBuilder, starts: np.ndarray, bundle: np.ndarray, frame: np.ndarray
) -> None:
    """Add conductors from `starts`, with dampers and a spacer at distances from `bundle`."""
    rng = builder.rng
    for start in starts:
        points = np.linspace(start, start + _CONDUCTOR_LENGTH * frame[0], 8)
        builder.scene.add_tube(points, _CONDUCTOR_RADIUS, builder.metal)
    if rng.random() < (0.8 if len(starts) < 4 else 0.2):
        for distance in rng.uniform(0.6, 1.3) * np.arange(1, rng.integers(2, 4)):
            for point in bundle:
                builder.add_damper(point + distance * frame[0], frame)
    if len(starts) > 1 and rng.random() < 0.6:
        builder.add_spacer(bundle + rng.uniform(1.5, 4) * frame[0], rng.choice([0, 0.5, 0.6]))
