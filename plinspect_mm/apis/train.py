"""`plinspect train`, as a Python call."""

from collections.abc import Mapping
from os import fspath
from pathlib import Path
from typing import Any

from plinspect_mm.apis.path_checks import AnyPath, check_checkpoint_path, check_config_path


def train(
    config: AnyPath,
    *,
    work_dir: AnyPath | None = None,
    resume: bool | AnyPath = False,
    amp: bool = False,
    auto_scale_lr: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
    launcher: str = 'none',
    local_rank: int = 0,
) -> Path | None:
    """Train a config with MMDetection's train.py, whose flags these arguments are.

    Args:
        work_dir: For logs and checkpoints. By default the config's, or `work_dirs/CONFIG_NAME`.
        resume: A checkpoint to resume from, or True (or 'auto') for the last one in `work_dir`.
            If `work_dir` has none, training starts from the config's `load_from`.
        amp: Train in mixed precision, on a GPU.
        auto_scale_lr: Scale the learning rate by the total batch size.
        cfg_options: Values to merge into the config, by dotted key.
        launcher: 'none', 'pytorch', 'slurm' or 'mpi'.
        local_rank: Used if the launcher does not set LOCAL_RANK.

    Returns:
        The last checkpoint, or None if the config saves none.
    """
    config_path = check_config_path(config)
    if resume and resume not in (True, 'auto'):
        resume = check_checkpoint_path(fspath(resume))

    from plinspect_mm.experiments.upstream_tools import run_train_tool

    return run_train_tool(
        config=str(config_path),
        work_dir=work_dir and fspath(work_dir),
        resume='auto' if resume is True else resume or None,
        amp=amp,
        auto_scale_lr=auto_scale_lr,
        cfg_options=dict(cfg_options or {}),
        launcher=launcher,
        local_rank=local_rank,
    )
