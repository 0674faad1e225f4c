"""Compare a checkpoint with a model. MMEngine only logs a mismatch, and keeps random weights."""

import copy
import re
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn
from torch.nn.modules.utils import consume_prefix_in_state_dict_if_present

_MAX_REPORTED_MISMATCHES = 3
# Entries that are not weights of the model: older checkpoints lack the first and have the others.
_IGNORED_KEY = re.compile(r'num_batches_tracked$|\bdata_preprocessor\.|^ema_')


class CheckpointMismatchError(ValueError):
    """A checkpoint cannot supply the weights that a model needs."""

    def __init__(self, mismatches: list[str]) -> None:
        reported = '; '.join(mismatches[:_MAX_REPORTED_MISMATCHES])
        if (omitted_count := len(mismatches) - _MAX_REPORTED_MISMATCHES) > 0:
            reported += f', and {omitted_count} more'
        super().__init__(
            f'The checkpoint does not fit the model: {reported}. '
            'Use the config that it was trained with.'
        )


def get_state_dict(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Return the checkpoint's own state dict, after removing DDP's `module.` prefix in place."""
    state_dict = checkpoint.get('state_dict', checkpoint)
    consume_prefix_in_state_dict_if_present(state_dict, 'module.')
    return state_dict


def get_checkpoint_classes(checkpoint: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the class names stored by MMDetection 3 or 2, or an empty tuple."""
    meta = checkpoint.get('meta') or {}
    dataset_meta = meta.get('dataset_meta') or {}
    classes = dataset_meta.get('classes') or dataset_meta.get('CLASSES') or meta.get('CLASSES')
    return (classes,) if isinstance(classes, str) else tuple(classes or ())


def find_mismatches(model: nn.Module, state_dict: Mapping[str, Any], prefix: str = '') -> list[str]:
    """Describe each tensor that is missing, unexpected or of another shape.

    Args:
        prefix: The prefix of the model's keys in `state_dict`.

    Returns:
        One message per tensor, which starts with its key.
    """
    expected = model.state_dict()
    actual = {key.removeprefix(prefix): value for key, value in state_dict.items()}
    problems = {key: 'is missing' for key in expected if key not in actual}
    for key, value in actual.items():
        if key not in expected:
            problems[key] = 'is not in the model'
        elif isinstance(value, Tensor) and value.shape != expected[key].shape:
            problems[key] = f'is {tuple(value.shape)}, not {tuple(expected[key].shape)}'
    return [f'{key} {problem}' for key, problem in problems.items() if not _IGNORED_KEY.search(key)]


def is_backbone_mismatch(mismatch: str) -> bool:
    """Return whether a message of `find_mismatches` rules out fine-tuning the backbone.

    A deformable convolution is fine-tuned from a plain one, with zero-initialized offsets.
    """
    is_new_offset = re.search(r'\.conv_offset\.\w+ is missing$', mismatch)
    return mismatch.startswith('backbone.') and not is_new_offset


def validate_state_dict(model: nn.Module, state_dict: dict[str, Any]) -> None:
    """Raise `CheckpointMismatchError` unless `state_dict` has exactly the model's weights."""
    mismatches = find_mismatches(model, state_dict)
    if mismatches and not _loads_after_key_conversion(model, state_dict):
        raise CheckpointMismatchError(mismatches)


def _loads_after_key_conversion(model: nn.Module, state_dict: dict[str, Any]) -> bool:
    """Try loading into a copy: some modules rename the keys of older versions as they load."""
    try:
        keys = copy.deepcopy(model).load_state_dict(state_dict, strict=False)
    except RuntimeError, CheckpointMismatchError:
        return False
    return all(map(_IGNORED_KEY.search, keys.missing_keys + keys.unexpected_keys))
