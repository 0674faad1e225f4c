"""CDGFA's settings and presets. Configs and ONNX metadata store the field names."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

_REFERENCE_DIAGONAL = math.hypot(3840, 2160)

PRESETS: dict[str, dict[str, Any]] = {
    'default': {},
    'paper': {'opening': 3, 'parallel': True, 'keep_pixels': False},
}


def compute_length_scale(image_shape: tuple[int, ...]) -> float:
    """Return the factor that converts 4K pixels to pixels of an image of shape (H, W)."""
    return math.hypot(*image_shape) / _REFERENCE_DIAGONAL


@dataclass(frozen=True, kw_only=True)
class FitSettings:
    """The parameters of `fit_wires`.

    Lengths are in 4K pixels: pixels of a 3840×2160 image, scaled with the image diagonal.
    `opening` and `min_area` are in pixels of the input.

    Attributes:
        threshold: Pixels with a higher score are wire.
        opening: Kernel size of the morphological opening, or 0 to skip it.
        parallel: Group components by their offset from the largest one, instead of tracking.
        keep_pixels: Output the input pixels of accepted wires plus the bridged gaps, instead of
            the rasterized lines.
        min_score: Minimum score of a line.
        min_inner_length: Minimum length of a wire that reaches no image border.
        min_longest: Discard every wire in the image unless one connects two borders, extends this
            far from one border, or is twice this long.
        max_gap: Longest gap that tracking bridges.
        min_length: Minimum total length of the visible parts of a tracked wire.
        min_area: Minimum component area in parallel grouping.
        max_angle: Maximum angle to the largest component in parallel grouping, in degrees.
        group_distance: Offset that separates two groups (the paper's d_th), in wire widths.
    """

    threshold: float = 0.5
    opening: int = 0
    parallel: bool = False
    keep_pixels: bool = True
    min_score: float = 0.0
    min_inner_length: float = 0.0
    min_longest: float = 0.0
    max_gap: float = 350.0
    min_length: float = 240.0
    min_area: int = 500
    max_angle: float = 5.0
    group_distance: float = 1.5

    def __post_init__(self) -> None:
        if not 0 <= self.threshold < 1:
            raise ValueError(f'threshold must be in [0, 1), got {self.threshold}')

    @classmethod
    def from_preset(cls, preset: str, **overrides: Any) -> Self:
        """Return the settings of `PRESETS[preset]`, with the fields in `overrides` replaced."""
        if preset not in PRESETS:
            raise ValueError(f'CDGFA preset must be one of {", ".join(PRESETS)}, got {preset!r}')
        return replace(cls(**PRESETS[preset]), **overrides)
