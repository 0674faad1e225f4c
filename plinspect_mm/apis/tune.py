"""`plinspect tune`, as a Python call."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from plinspect_mm.apis.path_checks import AnyPath, check_checkpoint_path, check_config_path
from plinspect_mm.errors import UsageError

if TYPE_CHECKING:
    from plinspect_mm.experiments.tuning import TuningResult


def tune(
    config: AnyPath, out: AnyPath, *, trials: int = 40, checkpoint: AnyPath | None = None
) -> TuningResult:
    """Search the config's `search.space`, and write the best values to `out/best.py`.

    Args:
        out: The directory of the study. The same call resumes it, and workers may share it.
        trials: The total number of finished trials at which the search stops.
        checkpoint: Tune only CDGFA, on the predictions of these weights, without training.
    """
    config_path, output_directory = check_config_path(config).resolve(), Path(out).resolve()
    checkpoint_path = check_checkpoint_path(checkpoint) if checkpoint else None
    if trials < 1:
        raise UsageError(f'--trials must be at least 1, got {trials}')

    from plinspect_mm.experiments.tuning import run_study

    return run_study(config_path, output_directory, trials, checkpoint_path)
