"""A hook that keeps a model from forgetting its training data while it is fine-tuned."""

import copy
from functools import partial
from typing import Any

import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor, nn

from plinspect_mm.engine.distillation import compute_distilled_losses
from plinspect_mm.engine.model_unwrapping import unwrap_detector
from plinspect_mm.errors import UsageError

STATE_KEY = 'starting_weights'


@HOOKS.register_module()
class FineTuningHook(Hook):
    """Keep the model near the checkpoint `load_from`, without that checkpoint's training data.

    Batch-norm statistics stay frozen, and after the last step the weights are interpolated with
    the starting ones. Weights that the checkpoint lacks, such as the rows of a new class, are not.
    Without a checkpoint the hook does nothing.

    Args:
        tuned_fraction: The fraction of the change in the weights that is kept.
        distillation_weight: If positive, the starting weights supervise the classes that a sample
            does not annotate. That needs an RTMDet-style head and a `MergedDataset`.
    """

    priority = 'ABOVE_NORMAL'  # copies the detector before `BFloat16Hook` binds its methods

    def __init__(self, tuned_fraction: float = 0.5, distillation_weight: float = 0.0) -> None:
        if not 0 <= tuned_fraction <= 1:
            raise UsageError(f'tuned_fraction must be in [0, 1], got {tuned_fraction}')
        self.tuned_fraction, self.distillation_weight = tuned_fraction, distillation_weight
        self._initial_weights: dict[str, Tensor] = {}
        self._starting_weights: dict[str, Tensor] = {}  # NaN where the checkpoint had none
        self._teacher: nn.Module | None = None

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        if runner._resume:
            self._starting_weights = checkpoint.get(STATE_KEY, {})
        else:  # the model has not received the checkpoint's weights yet
            self._initial_weights = _copy_parameters(runner.model)

    def before_train(self, runner: Runner) -> None:
        if self._initial_weights:
            self._starting_weights = {
                name: weights.where(weights != self._initial_weights[name], torch.nan)
                for name, weights in _copy_parameters(runner.model).items()
            }
            self._initial_weights = {}
        if self._starting_weights and self.distillation_weight:
            self._teacher = copy.deepcopy(unwrap_detector(runner.model)).eval()
            interpolate_weights(self._teacher, self._starting_weights, 0)

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        if not self._starting_weights:
            return
        detector = unwrap_detector(runner.model)
        for module in detector.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm) and module.training:
                module.eval()
        if self._teacher:
            arguments = detector, self._teacher, self.distillation_weight
            detector.loss = partial(compute_distilled_losses, *arguments)

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        detector = unwrap_detector(runner.model)
        if self._teacher:
            del detector.loss  # validation copies the detector
        if self.is_last_train_iter(runner):
            interpolate_weights(detector, self._starting_weights, self.tuned_fraction)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        if 'optimizer' in checkpoint:
            checkpoint[STATE_KEY] = self._starting_weights


@torch.no_grad()
def interpolate_weights(
    detector: nn.Module, starting_weights: dict[str, Tensor], fraction: float
) -> None:
    """Scale each parameter's change from `starting_weights` by `fraction`, except at their NaNs."""
    for name, weights in starting_weights.items():
        parameter = detector.get_parameter(name)
        start = weights.to(parameter)
        parameter.copy_(parameter.where(start.isnan(), start.lerp(parameter, fraction)))


def _copy_parameters(model: nn.Module) -> dict[str, Tensor]:
    parameters = unwrap_detector(model).named_parameters()
    return {name: parameter.detach().to('cpu', copy=True) for name, parameter in parameters}
