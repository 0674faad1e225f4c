"""A hook that repeats validation after a resume."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import BaseLoop, IterBasedTrainLoop, Runner

_LAST_VALIDATED_KEY = 'last_validated_iter'  # MMEngine would log a key that starts with "val"


@HOOKS.register_module()
class ValidateOnResumeHook(Hook):
    """Repeat the validation that followed a checkpoint, if a scheduler depends on its metrics.

    MMEngine saves before it validates, so the checkpoint lacks any learning-rate reduction that
    `ReduceOnPlateauLR` made in that validation.
    """

    priority = 'NORMAL'

    def after_val_epoch(self, runner: Runner, metrics: Any = None) -> None:
        if isinstance(runner._train_loop, BaseLoop):
            runner.message_hub.update_info(_LAST_VALIDATED_KEY, runner.iter)

    def before_train_epoch(self, runner: Runner) -> None:
        if runner.val_loop is None or not _has_plateau_scheduler(runner):
            return
        loop = runner.train_loop
        step = loop.iter if isinstance(loop, IterBasedTrainLoop) else loop.epoch
        is_due = step >= max(loop.val_begin, 1) and step % loop.val_interval == 0
        if is_due and runner.message_hub.get_info(_LAST_VALIDATED_KEY) != runner.iter:
            runner.val_loop.run()


def _has_plateau_scheduler(runner: Runner) -> bool:
    schedulers = runner.param_schedulers or []
    if isinstance(schedulers, Mapping):  # one list per optimizer
        schedulers = chain.from_iterable(schedulers.values())
    return any(getattr(scheduler, 'need_val_args', False) for scheduler in schedulers)
