"""`plinspect compare`, as a Python call."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from plinspect_mm.apis.path_checks import AnyPath, check_config_path
from plinspect_mm.errors import UsageError

if TYPE_CHECKING:
    from plinspect_mm.experiments.comparison import ComparisonResult

_MIN_SIDE = 32  # the stride of a backbone's last level


def compare(
    configs: AnyPath | Iterable[AnyPath],
    out: AnyPath,
    *,
    seeds: Iterable[int] = (0,),
    settings: AnyPath | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    perspective: bool = False,
    only: Literal['scores', 'costs'] | None = None,
    size: tuple[int, int] = (1333, 750),
    launcher: str = 'none',
    local_rank: int = 0,
) -> ComparisonResult:
    """Train and evaluate each config with each seed, and write `out/table.md`.

    Each finished step is stored, so the same call resumes an interrupted comparison.

    Args:
        configs: One row each, named after the file.
        settings: A config to merge into every row. Its `rows` maps name patterns to further values.
        cfg_options: Values to merge last, by dotted key.
        perspective: Also evaluate on a perspective-warped copy of the test set.
        only: Compute only the scores, or only the costs, which need no data or training.
        size: (width, height) of the image on which costs are measured.
        launcher: 'none', 'pytorch', 'slurm' or 'mpi'.
        local_rank: Used if the launcher does not set LOCAL_RANK.
    """
    config_paths: dict[str, Path] = {}
    for config in [configs] if isinstance(configs, str | os.PathLike) else configs:
        path = check_config_path(config)
        if path.stem in config_paths:
            raise UsageError(f'Two configs are named {path.stem}: rename one')
        config_paths[path.stem] = path
    if not config_paths:
        raise UsageError('configs must have at least one config')
    settings_path = check_config_path(settings) if settings else None
    if only not in (None, 'scores', 'costs'):
        raise UsageError(f"--only must be 'scores' or 'costs', got {only!r}")
    if min(size) < _MIN_SIDE:
        raise UsageError(f'--size must be at least {_MIN_SIDE} on each side, got {size}')
    if launcher != 'none':
        os.environ.setdefault('LOCAL_RANK', str(local_rank))

    from plinspect_mm.experiments.comparison import Comparison, load_rows

    rows = load_rows(config_paths, settings_path, cfg_options or {})
    return Comparison(rows, Path(out), launcher).run(
        seeds=[] if only == 'costs' else list(dict.fromkeys(seeds)),
        perspective=perspective,
        cost_size_wh=None if only == 'scores' else size,
    )
