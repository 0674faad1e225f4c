"""Convert the wires in any detector's prediction to one dense score map."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from plinspect_mm.structures import rle

if TYPE_CHECKING:
    from torch import Tensor

_SCORE_BIN_COUNT = 20


def select_wire_labels(labels: Tensor, wire_labels: Sequence[int] | None) -> np.ndarray:
    """Return (N,) flags of the `labels` that are in `wire_labels`. None selects every class."""
    if wire_labels is None:
        return np.ones(len(labels), bool)
    return np.isin(labels.cpu().numpy(), wire_labels)


def get_wire_scores(sample: Any, threshold: float, wire_labels: Sequence[int] | None) -> np.ndarray:
    """Return the predicted wire score of each pixel.

    Args:
        sample: A `DetDataSample`, or the dict that a metric receives in its place.
        threshold: Only instances with a higher score are drawn. Not applied to a dense map.
        wire_labels: The class indices that denote wires, or None for all classes.

    Returns:
        (H, W) float32 array: `pred_wire_map.scores` if present, otherwise the instance masks
        filled with their scores.

    Raises:
        ValueError: If `sample` has neither a dense map nor instance masks.
    """
    if (wire_map := sample.get('pred_wire_map')) is not None and 'scores' in wire_map:
        return wire_map.get('scores')[0].float().cpu().numpy()

    instances = sample.get('pred_instances')
    if instances is None or 'masks' not in instances:
        raise ValueError(
            'Wires require pred_wire_map or pred_instances.masks, but this model predicts no masks'
        )
    masks, scores = instances.get('masks'), instances.get('scores').float().cpu().numpy()
    is_selected = (scores > threshold) & select_wire_labels(instances.get('labels'), wire_labels)

    # Decoding a full-image mask per instance is slow, so masks are merged within each score bin.
    indices_by_bin = defaultdict(list)
    for index in np.flatnonzero(is_selected).tolist():
        indices_by_bin[round(scores[index] * _SCORE_BIN_COUNT)].append(index)
    height, width = sample.get('ori_shape')[:2]
    score_map = np.zeros((height, width), np.float32)
    for _, indices in sorted(indices_by_bin.items()):
        bin_mask = rle.union([_convert_to_rle(masks[index]) for index in indices], (width, height))
        score_map[rle.decode(bin_mask)] = scores[indices].mean()
    return score_map


def _convert_to_rle(mask: Tensor | rle.Rle) -> rle.Rle:
    return mask if isinstance(mask, dict) else rle.encode(mask.cpu().numpy())
