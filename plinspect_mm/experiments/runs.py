"""Train and evaluate one config with one seed. Results are stored, so no step is repeated."""

import json
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.dist import barrier, is_main_process
from mmengine.runner import Runner

from plinspect_mm.engine import build_runner, merge_config
from plinspect_mm.engine.config_loading import wrap_config_errors
from plinspect_mm.engine.denormals import flush_denormals
from plinspect_mm.engine.hooks.atomic_checkpoint_hook import find_last_checkpoint
from plinspect_mm.errors import UsageError
from plinspect_mm.experiments.settings_record import write_json


def have_same_training(first: Config, second: Config) -> bool:
    """Return whether two configs differ at most in their post-processor, and can share weights."""
    settings = [cfg.to_dict() for cfg in (first, second)]
    for values in settings:
        values['model'].pop('post_processor', None)
    return settings[0] == settings[1]


def train_or_resume(cfg: Config, work_directory: Path, seed: int, launcher: str) -> Path:
    """Train, from the last checkpoint if there is one, and return the final checkpoint."""
    record_path = work_directory / 'trained.json'
    if not record_path.exists():
        overrides: dict[str, Any] = {'randomness.seed': seed}
        if checkpoint_path := find_last_checkpoint(work_directory):
            overrides |= {'resume': True, 'load_from': str(checkpoint_path)}
        with flush_denormals():
            _build_runner(cfg, work_directory, launcher, overrides).train()
        if is_main_process():
            if not (checkpoint_path := find_last_checkpoint(work_directory)):
                raise UsageError(f'{cfg.filename} saves no checkpoint to evaluate')
            write_json(record_path, {'checkpoint': checkpoint_path.name})
        barrier()
    return work_directory / json.loads(record_path.read_bytes())['checkpoint']


def evaluate_checkpoint(
    cfg: Config, checkpoint: str, record_path: Path, launcher: str
) -> dict[str, float]:
    """Return the metrics on the test set, which are cached in the JSON file `record_path`."""
    if not record_path.exists():
        overrides = {'load_from': checkpoint, 'resume': False}
        write_json(record_path, _build_runner(cfg, record_path.parent, launcher, overrides).test())
        barrier()
    return json.loads(record_path.read_bytes())


def _build_runner(
    cfg: Config, work_directory: Path, launcher: str, overrides: dict[str, Any]
) -> Runner:
    overrides = overrides | {'work_dir': str(work_directory), 'launcher': launcher}
    with wrap_config_errors(cfg.filename):
        return build_runner(merge_config(cfg, overrides))
