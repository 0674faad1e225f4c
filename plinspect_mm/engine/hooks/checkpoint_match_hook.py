"""A hook that matches a loaded checkpoint to the model and to the dataset's classes."""

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

from mmdet.registry import HOOKS
from mmengine import Config
from mmengine.hooks import Hook
from mmengine.model import BaseTTAModel
from mmengine.runner import BaseLoop, Runner
from torch import nn

from plinspect_mm.engine.checkpoint_loaders import UNTRAINED_SCHEME
from plinspect_mm.engine.checkpoint_validation import (
    CheckpointMismatchError,
    find_mismatches,
    get_checkpoint_classes,
    get_state_dict,
    validate_state_dict,
)
from plinspect_mm.engine.class_transfer import (
    find_class_layouts,
    get_class_counts,
    match_classes,
    transfer_class_rows,
)
from plinspect_mm.engine.model_unwrapping import unwrap_detector
from plinspect_mm.errors import UsageError


@HOOKS.register_module()
class CheckpointMatchHook(Hook):
    """Load head rows by class name, and refuse to evaluate weights that do not fit the model.

    In fine-tuning, a class that the checkpoint lacks keeps its initial weights. In testing that is
    an error, and so is a missing, unexpected or differently shaped tensor.

    Args:
        class_aliases: Maps a class name of the dataset to its name in the checkpoint.
    """

    priority = 'VERY_HIGH'  # before EMAHook copies the state dict

    def __init__(self, class_aliases: Mapping[str, str] | None = None) -> None:
        self.class_aliases = class_aliases or {}

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        if str(runner._load_from).startswith(UNTRAINED_SCHEME):
            return
        model, cfg = unwrap_detector(runner.model), _get_detector_config(runner)
        state_dict = get_state_dict(checkpoint)
        loop = _get_active_loop(runner)
        is_training = loop is runner._train_loop
        source = get_checkpoint_classes(checkpoint)
        target = getattr(loop.dataloader.dataset, 'metainfo', {}).get('classes')

        if source and target and dict(get_class_counts(cfg.get('model'))):
            target = [self.class_aliases.get(name, name) for name in target]
            if match_classes(source, target) != list(range(len(source))):
                if is_training and runner._resume:
                    raise _make_class_error('Cannot resume', source, target)
                new_classes = _transfer_classes(model, cfg, state_dict, source, target, is_training)
                runner.logger.info(f'Matched classes by name. Not in the checkpoint: {new_classes}')

        if not is_training:
            validate_state_dict(model, state_dict)
        elif state_dict.keys().isdisjoint(model.state_dict()):
            raise CheckpointMismatchError(find_mismatches(model, state_dict))


def _get_detector_config(runner: Runner) -> Config:
    """Return a config whose `model` builds the detector without any TTA wrapper."""
    if any(isinstance(module, BaseTTAModel) for module in runner.model.modules()):
        return Config({'model': runner.cfg.get('model', {}).get('module')})
    return runner.cfg


def _get_active_loop(runner: Runner) -> BaseLoop:
    """Return the loop that is about to run. The runner builds it before it loads a checkpoint."""
    for loop in (runner._train_loop, runner._test_loop, runner._val_loop):
        if isinstance(loop, BaseLoop):
            return loop
    return runner.train_loop or runner.test_loop or runner.val_loop


def _transfer_classes(
    model: nn.Module,
    cfg: Config,
    state_dict: dict[str, Any],
    source: Sequence[str],
    target: Sequence[str],
    is_training: bool,
) -> list[str]:
    """Reorder the class rows of `state_dict` in place, and return the classes without a match."""
    source_indices = match_classes(source, target)
    new_classes = [n for n, index in zip(target, source_indices, strict=True) if index is None]
    if len(target) not in dict(get_class_counts(cfg.model)).values():
        # The heads have another number of classes than the dataset, so only labels can be compared.
        if not is_training and source_indices != list(range(len(target))):
            raise _make_class_error('Cannot test', source, target)
        return new_classes

    layouts = find_class_layouts(cfg, model, len(target))
    # Removing a class from a softmax would give its objects to the remaining classes.
    changes_softmax = len(set(source_indices)) < len(source) and any(
        layout.has_background for layout in layouts.values()
    )
    if not is_training and (new_classes or changes_softmax):
        raise _make_class_error('Cannot test', source, target)

    initial_state = model.state_dict()
    for key, layout in layouts.items():
        if (tensor := state_dict.pop(key, None)) is None:
            continue
        expected_shape = (layout.count_rows(len(source)), *initial_state[key].shape[1:])
        if tensor.shape == expected_shape and len(new_classes) < len(target):
            state_dict[key] = transfer_class_rows(
                tensor, initial_state[key], layout, source_indices
            )
    return new_classes


def _make_class_error(action: str, source: Sequence[str], target: Sequence[str]) -> UsageError:
    format_names = reprlib.Repr(maxlist=12, maxstring=60).repr
    return UsageError(
        f'{action}: the checkpoint has the classes {format_names(list(source))}, but the dataset '
        f'has {format_names(list(target))}. Use the config that it was trained with, or map '
        'renamed classes in default_hooks.checkpoint_match.class_aliases'
    )
