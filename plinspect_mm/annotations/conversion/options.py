"""The validated options of a conversion."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from plinspect_mm.errors import UsageError

_MIN_TILE_SIDE = 128


@dataclass(frozen=True, kw_only=True)
class ConversionOptions:
    """The arguments of `convert`, which documents them. An invalid one raises `UsageError`."""

    classes: Sequence[str]
    config: str | None
    val_fraction: float
    flight_pattern: str | None
    seed: int
    tile_wh: tuple[int, int] | None
    empty_tile_probability: float
    line_width: float

    def __post_init__(self) -> None:
        if not 0 < self.val_fraction < 1:
            raise UsageError(f'--val must be between 0 and 1, got {self.val_fraction}')
        if not 0 <= self.empty_tile_probability <= 1:
            raise UsageError(f'--empty-tiles must be in [0, 1], got {self.empty_tile_probability}')
        if not 0 < self.line_width < math.inf:
            raise UsageError(f'--line-width must be positive, got {self.line_width}')
        if self.tile_wh and min(self.tile_wh) < _MIN_TILE_SIDE:
            raise UsageError(
                f'--tile must be at least {_MIN_TILE_SIDE} pixels on each side, got {self.tile_wh}'
            )
        try:
            re.compile(self.flight_pattern or '')
        except re.PatternError as error:
            raise UsageError(f'--flight is not a valid regular expression: {error}') from error
