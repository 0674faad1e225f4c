"""`plinspect test`, as a Python call."""

from collections.abc import Mapping
from os import fspath
from typing import Any

from plinspect_mm.apis.path_checks import AnyPath, check_checkpoint_path, check_config_path
from plinspect_mm.errors import UsageError


def test(
    config: AnyPath,
    checkpoint: AnyPath,
    *,
    work_dir: AnyPath | None = None,
    out: AnyPath | None = None,
    show: bool = False,
    show_dir: AnyPath | None = None,
    wait_time: float = 2,
    tta: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
    launcher: str = 'none',
    local_rank: int = 0,
) -> dict[str, float]:
    """Evaluate a checkpoint with MMDetection's test.py, whose flags these arguments are.

    Args:
        work_dir: For logs. By default the config's, or `work_dirs/CONFIG_NAME`.
        out: A `.pkl` file for the predictions.
        show: Display each prediction for `wait_time` seconds.
        show_dir: Save visualizations to this directory, under the run's log directory.
        tta: Use test-time augmentation.
        cfg_options: Values to merge into the config, by dotted key.
        launcher: 'none', 'pytorch', 'slurm' or 'mpi'.
        local_rank: Used if the launcher does not set LOCAL_RANK.

    Returns:
        The metrics of the config's `test_evaluator`, by name.
    """
    config_path, checkpoint = check_config_path(config), check_checkpoint_path(checkpoint)
    if out and not fspath(out).endswith(('.pkl', '.pickle')):
        raise UsageError(f'--out must end in .pkl or .pickle, got {out}')

    from plinspect_mm.experiments.upstream_tools import run_test_tool

    return run_test_tool(
        config=str(config_path),
        checkpoint=checkpoint,
        work_dir=work_dir and fspath(work_dir),
        out=out and fspath(out),
        show=show,
        show_dir=show_dir and fspath(show_dir),
        wait_time=wait_time,
        tta=tta,
        cfg_options=dict(cfg_options or {}),
        launcher=launcher,
        local_rank=local_rank,
    )


vars(test)['__test__'] = False  # pytest would collect it from any test module that imports it
