"""Search a config's hyperparameters with Optuna's NSGA-II sampler."""

import zlib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import optuna
from mmdet.registry import METRICS, MODELS
from mmengine import Config
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState

from plinspect_mm.engine import load_config, merge_config
from plinspect_mm.engine.config_loading import resolve_type, wrap_config_errors
from plinspect_mm.errors import UsageError
from plinspect_mm.evaluation.metrics import PowerLineMetric
from plinspect_mm.experiments.search_space import SearchSpace, apply_overrides, format_child_config
from plinspect_mm.experiments.settings_record import SETTINGS_NAME, claim_directory
from plinspect_mm.experiments.trials import ScoreMapCache, train_and_validate
from plinspect_mm.experiments.user_errors import convert_user_errors
from plinspect_mm.models import CDGFA
from plinspect_mm.utils.atomic_write import write_atomically

type Validator = Callable[[Config, Path], dict[str, float]]

_CDGFA_KEY = 'model.post_processor'
_DEFAULT_CDGFA_SPACE = {
    f'{_CDGFA_KEY}.threshold': dict(low=0.1, high=0.9),
    f'{_CDGFA_KEY}.min_score': dict(low=0.0, high=0.9),
    f'{_CDGFA_KEY}.max_gap': dict(low=50, high=800),
    f'{_CDGFA_KEY}.min_length': dict(low=50, high=800),
}
_FINISHED_STATES = (TrialState.COMPLETE, TrialState.FAIL)


@dataclass(frozen=True)
class TuningResult:
    """The result of `tune`. As a string, it is the summary that the command prints.

    Attributes:
        best_config: The path of best.py, or None if every trial failed.
    """

    study: optuna.Study
    best_config: Path | None

    @property
    def failed(self) -> bool:
        return self.best_config is None

    def __str__(self) -> str:
        trial_count = _count_trials(self.study, *_FINISHED_STATES)
        best = f'Best {self.study.best_value:.4g}: {self.best_config}' if self.best_config else ''
        return f'{trial_count} trials, {_count_trials(self.study, TrialState.FAIL)} failed. {best}'


@convert_user_errors()
def run_study(
    config_path: Path, output_directory: Path, trial_count: int, checkpoint: str | None
) -> TuningResult:
    """Run trials until the study in `output_directory` has `trial_count` finished ones.

    Args:
        checkpoint: If given, only CDGFA is tuned, on the predictions of these weights.
    """
    if not (output_directory / SETTINGS_NAME).exists() and any(output_directory.glob('*.py')):
        raise UsageError(
            f'{output_directory} holds configs that tune did not write: choose another --out'
        )
    cfg = load_config(config_path)
    recorded_cfg = merge_config(cfg, {'tuned_weights': _identify_checkpoint(checkpoint)})
    if checkpoint:
        cfg = _expand_cdgfa_defaults(cfg)
    search = _get_search_settings(cfg, only_cdgfa=bool(checkpoint))
    space = SearchSpace(search['space'], cfg)
    claim_directory(output_directory, recorded_cfg)
    validate: Validator = train_and_validate
    if checkpoint:
        validate = ScoreMapCache(cfg, checkpoint, output_directory / 'masks').validate

    study = _open_study(output_directory, search)
    if not study.trials:
        study.enqueue_trial(space.initial_params, skip_if_exists=True)
    while _count_trials(study, *_FINISHED_STATES) < trial_count:
        _run_trial(study, space, cfg, search['metric'], validate, output_directory)
        _write_best_config(study, space, config_path, output_directory)
    return TuningResult(study, _write_best_config(study, space, config_path, output_directory))


def _count_trials(study: optuna.Study, *states: TrialState) -> int:
    return len(study.get_trials(deepcopy=False, states=states))


def _identify_checkpoint(checkpoint: str | None) -> int | str | None:
    """Return the CRC-32 of a local file, or else the URI."""
    if checkpoint is None or '://' in checkpoint:
        return checkpoint
    return zlib.crc32(Path(checkpoint).read_bytes())


def _expand_cdgfa_defaults(cfg: Config) -> Config:
    """Return `cfg` with every CDGFA setting explicit, for the first trial to start from."""
    post_processor_cfg = cfg.model.get('post_processor')
    with wrap_config_errors(cfg.filename):
        post_processor = post_processor_cfg and MODELS.build(post_processor_cfg)
    if not isinstance(post_processor, CDGFA):
        raise UsageError(f'--checkpoint tunes CDGFA, but {cfg.filename} has none as {_CDGFA_KEY}')
    return merge_config(cfg, {_CDGFA_KEY: asdict(post_processor.settings)})


def _get_search_settings(cfg: Config, only_cdgfa: bool) -> dict[str, Any]:
    """Return the config's `search`, with the defaults for `metric` and `space` filled in."""
    evaluator = cfg.get('val_evaluator')
    if not evaluator:
        raise UsageError(f'{cfg.filename} has no validation set to tune on')
    metrics = evaluator.get('metrics', evaluator) if isinstance(evaluator, dict) else evaluator
    has_wire_metric = any(
        issubclass(resolve_type(metric, METRICS) or object, PowerLineMetric)
        for metric in ([metrics] if isinstance(metrics, dict) else metrics)
    )
    search = cfg.to_dict().get('search', {})
    search.setdefault('metric', 'wire/DSC' if has_wire_metric else 'coco/bbox_mAP')
    if search.setdefault('rule', 'greater') not in ('greater', 'less'):
        raise UsageError(f"search.rule must be 'greater' or 'less', got {search['rule']!r}")
    if only_cdgfa:
        space = {k: v for k, v in search.get('space', {}).items() if k.startswith(f'{_CDGFA_KEY}.')}
        search['space'] = space or _DEFAULT_CDGFA_SPACE
    if not search.get('space'):
        raise UsageError(f'{cfg.filename} needs `search = dict(space=...)`: see docs/tuning.md')
    return search


def _open_study(output_directory: Path, search: dict[str, Any]) -> optuna.Study:
    journal_path = str(output_directory / 'study.log')
    # Optuna's default lock is a symlink, which Windows, exFAT and SMB shares may not allow.
    backend = JournalFileBackend(journal_path, JournalFileOpenLock(journal_path))
    return optuna.create_study(
        study_name='tune',
        storage=JournalStorage(backend),
        sampler=optuna.samplers.NSGAIISampler(population_size=search.get('population', 8)),
        direction='minimize' if search['rule'] == 'less' else 'maximize',
        load_if_exists=True,
    )


def _run_trial(
    study: optuna.Study,
    space: SearchSpace,
    cfg: Config,
    metric_name: str,
    validate: Validator,
    output_directory: Path,
) -> None:
    trial = study.ask(space.distributions)
    logger, overrides = optuna.logging.get_logger('optuna'), space.decode_params(trial.params)
    work_directory = output_directory / f'trial-{trial.number}'
    try:
        metrics = validate(apply_overrides(cfg, overrides), work_directory)
    except Exception as error:  # such as a diverging loss, or running out of memory
        logger.warning('Trial %d failed with %s: %r', trial.number, overrides, error)
        metrics = {}
    if not metrics:
        study.tell(trial, state=TrialState.FAIL)
    elif metric_name not in metrics:
        raise UsageError(f'search.metric must be one of {", ".join(metrics)}, got {metric_name!r}')
    else:
        logger.info('Trial %d scores %.4g with %s', trial.number, metrics[metric_name], overrides)
        study.tell(trial, metrics[metric_name])


def _write_best_config(
    study: optuna.Study, space: SearchSpace, config_path: Path, output_directory: Path
) -> Path | None:
    if not _count_trials(study, TrialState.COMPLETE):
        return None
    trial, best_path = study.best_trial, output_directory / 'best.py'
    heading = f'# The best settings that `plinspect tune` found. They scored {trial.value:.4g}.\n'
    source = format_child_config(config_path, space.decode_params(trial.params))
    with write_atomically(best_path) as temporary_path:
        temporary_path.write_text(heading + source, 'utf-8')
    return best_path
