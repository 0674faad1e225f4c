"""Carry the per-class rows of a checkpoint over to a model's classes, by class name."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from mmdet.models.dense_heads import YOLOV3Head
from mmdet.registry import MODELS
from mmengine import Config
from mmengine.registry import DefaultScope
from torch import Tensor, nn

from plinspect_mm.engine.config_loading import merge_config
from plinspect_mm.structures.class_names import is_wire_name, normalize_class_name


class ClassLayout(NamedTuple):
    """How dimension 0 of a tensor is indexed: (groups, classes + shared, rows per class).

    Attributes:
        group_count: The number of anchors of a convolutional head, otherwise 1.
        rows_per_class: 4 for per-class box regression, otherwise 1.
        shared_count: Rows in each group that belong to no class, such as the background.
        shared_first: Whether those precede the classes, as YOLOv3's box rows do.
    """

    group_count: int = 1
    rows_per_class: int = 1
    shared_count: int = 0
    shared_first: bool = False

    @property
    def has_background(self) -> bool:
        return self.shared_count > 0 and not self.shared_first

    def count_rows(self, class_count: int) -> int:
        return self.group_count * (class_count + self.shared_count) * self.rows_per_class

    def split_rows(self, tensor: Tensor) -> tuple[Tensor, Tensor]:
        """Return views of the class rows and of the shared rows. Dimension 1 indexes classes."""
        rows = tensor.unflatten(0, (self.group_count, -1, self.rows_per_class))
        if self.shared_first:
            return rows[:, self.shared_count :], rows[:, : self.shared_count]
        class_count = rows.shape[1] - self.shared_count
        return rows[:, :class_count], rows[:, class_count:]


def match_classes(source: Sequence[str], target: Sequence[str]) -> list[int | None]:
    """Return the index in `source` of each name in `target`, or None.

    An exact match is preferred to one after normalization. If each side has a single wire class,
    such as `cable` and `wire`, they match too.
    """
    indices = {normalize_class_name(name): index for index, name in enumerate(source)}
    source_wires, target_wires = (list(filter(is_wire_name, names)) for names in (source, target))
    if len(source_wires) == len(target_wires) == 1:
        indices[normalize_class_name(target_wires[0])] = source.index(source_wires[0])
    return [
        source.index(name) if name in source else indices.get(normalize_class_name(name))
        for name in target
    ]


def get_class_counts(model_cfg: Any, path: str = 'model') -> Iterator[tuple[str, int]]:
    """Yield the dotted key and the value of each `num_classes`, except the RPN's and backbone's."""
    if isinstance(model_cfg, Mapping):
        for key in model_cfg.keys() - {'rpn_head', 'backbone'}:
            if key == 'num_classes' and isinstance(model_cfg[key], int):
                yield f'{path}.{key}', model_cfg[key]
            else:
                yield from get_class_counts(model_cfg[key], f'{path}.{key}')
    elif isinstance(model_cfg, list):
        for index, item in enumerate(model_cfg):
            yield from get_class_counts(item, f'{path}.{index}')


def find_class_layouts(cfg: Config, model: nn.Module, class_count: int) -> dict[str, ClassLayout]:
    """Find the tensors that have rows per class, by building the model with one more class.

    This needs no table of head types, so it covers the heads of other plugins too.

    Args:
        cfg: The config that `model` was built from.
        class_count: The `num_classes` of the model's heads.

    Returns:
        The layout of each such tensor, by its key in the state dict of `model`.
    """
    keys = [key for key, count in get_class_counts(cfg.model) if count == class_count]
    larger_cfg = merge_config(cfg, dict.fromkeys(keys, class_count + 1))
    with torch.random.fork_rng(devices=[]), DefaultScope.overwrite_default_scope('mmdet'):
        larger_state = MODELS.build(larger_cfg.model).state_dict()

    layouts = {}
    for key, tensor in model.state_dict().items():
        larger = larger_state.get(key, tensor)
        if larger.shape[:1] == tensor.shape[:1]:
            continue
        added_rows = len(larger) - len(tensor)
        shared_count = len(tensor) // added_rows - class_count
        if isinstance(model.get_submodule(key.rpartition('.')[0]), nn.Conv2d):
            is_yolo = isinstance(getattr(model, 'bbox_head', None), YOLOV3Head)
            layouts[key] = ClassLayout(added_rows, 1, shared_count, shared_first=is_yolo)
        else:
            layouts[key] = ClassLayout(1, added_rows, shared_count)
    return layouts


def transfer_class_rows(
    source: Tensor, initial: Tensor, layout: ClassLayout, source_indices: Sequence[int | None]
) -> Tensor:
    """Return a copy of `initial` with the shared rows and the matched class rows of `source`.

    Args:
        source: The checkpoint's tensor.
        initial: The model's tensor. Classes without a match keep its rows.
        source_indices: The result of `match_classes`.
    """
    result = initial.detach().to(source.device, copy=True)
    source_rows, source_shared = layout.split_rows(source)
    result_rows, result_shared = layout.split_rows(result)
    result_shared.copy_(source_shared)
    for index, source_index in enumerate(source_indices):
        if source_index is not None:
            result_rows[:, index] = source_rows[:, source_index]
    return result
