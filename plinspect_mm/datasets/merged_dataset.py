"""Train on several datasets that each annotate only some of the classes."""

from collections.abc import Sequence
from typing import Any

from mmdet.datasets import BaseDetDataset
from mmdet.registry import DATASETS
from mmdet.utils import ConfigType

from plinspect_mm.structures.class_names import normalize_class_name


@DATASETS.register_module()
class MergedDataset(BaseDetDataset):
    """Concatenates datasets under one class list, matching their classes by name.

    Each sample gets `annotated_labels`: the indices of the classes in its own dataset's
    `metainfo`. With that key in `PackDetInputs`' `meta_keys`, `PartialLabelRTMDetHead` computes no
    loss for the other classes, whose objects may be present but unannotated.

    Args:
        datasets: Dataset configs, without pipelines. Two extra keys are allowed in each: `times`
            repeats it, and `absent_classes` names classes that its images are known not to show.
        kwargs: `BaseDetDataset`'s. `metainfo['classes']` is the merged class list.
    """

    def __init__(self, datasets: Sequence[ConfigType], **kwargs: Any) -> None:
        self.dataset_cfgs = datasets
        super().__init__(**kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        data_list = []
        for cfg in map(dict, self.dataset_cfgs):
            times, absent_classes = cfg.pop('times', 1), cfg.pop('absent_classes', ())
            dataset = DATASETS.build(cfg)
            labels = self._find_labels(dataset.metainfo['classes'])
            annotated_labels = tuple(sorted({*labels, *self._find_labels(absent_classes)}))
            for data_info in map(dataset.get_data_info, range(len(dataset))):
                for instance in data_info['instances']:
                    instance['bbox_label'] = labels[instance['bbox_label']]
                data_list += [data_info | {'annotated_labels': annotated_labels}] * times
        return data_list

    def _find_labels(self, names: Sequence[str]) -> list[int]:
        classes = self.metainfo['classes']
        labels = {normalize_class_name(name): label for label, name in enumerate(classes)}
        if unknown := [name for name in names if normalize_class_name(name) not in labels]:
            raise ValueError(f'The classes {unknown} are not in the merged classes {classes}')
        return [labels[normalize_class_name(name)] for name in names]
