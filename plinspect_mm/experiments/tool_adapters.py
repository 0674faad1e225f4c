"""Replacements for the names in MMDetection's analysis tools that fail on the shipped configs."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from mmdet.datasets import get_loading_pipeline
from mmdet.registry import DATASETS
from mmdet.structures import DetDataSample
from mmdet.structures.mask import BitmapMasks
from mmengine import Config, init_default_scope
from mmengine.dataset import RepeatDataset
from mmengine.evaluator import Evaluator
from mmengine.structures import InstanceData

from plinspect_mm.errors import UsageError
from plinspect_mm.evaluation.metrics import PowerLineMetric


class _BrowsableDataset:
    """One pass over a training dataset, for browse_dataset.

    The tool iterates until an IndexError, which `RepeatDataset` never raises. It names each output
    after its source image, and cannot draw fractional wire coverage.
    """

    def __init__(self, dataset_cfg: Config) -> None:
        self._dataset = DATASETS.build(dataset_cfg)
        while isinstance(self._dataset, RepeatDataset):
            self._dataset = self._dataset.dataset
        self.metainfo = self._dataset.metainfo

    def __len__(self) -> int:
        return len(self._dataset)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        used_names = set()
        for index in range(len(self)):
            item = self._dataset[index]
            sample = item['data_samples']
            path = Path(sample.get('img_path') or 'sample.jpg')
            if path.name in used_names:
                path = path.with_stem(f'{path.stem}_{index}')
            used_names.add(path.name)
            sample.set_metainfo({'img_path': str(path)})
            if 'gt_sem_seg' in sample and sample.gt_sem_seg.sem_seg.is_floating_point():
                _convert_coverage_to_instance(sample)
            yield item


def _convert_coverage_to_instance(sample: DetDataSample) -> None:
    masks = (sample.gt_sem_seg.sem_seg > 0).numpy().astype(np.uint8)
    del sample.gt_sem_seg
    bitmap_masks = BitmapMasks(masks[masks.any(axis=(1, 2))], *masks.shape[1:])
    sample.gt_instances = InstanceData(
        masks=bitmap_masks,
        bboxes=bitmap_masks.get_bboxes('hbox'),
        labels=torch.zeros(len(bitmap_masks), dtype=torch.long),
    )


class _GroundTruthEvaluator(Evaluator):
    """For eval_metric: restores the annotations, which `test --out` does not store."""

    def __init__(self, dataset_cfg: Config, metrics: Any) -> None:
        super().__init__(metrics)
        self._dataset_cfg = dataset_cfg

    def offline_evaluate(self, data_samples: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        if not any(isinstance(metric, PowerLineMetric) for metric in self.metrics):
            return super().offline_evaluate(data_samples, *args, **kwargs)
        dataset = DATASETS.build(self._dataset_cfg)
        names = [Path(dataset.get_data_info(i)['img_path']).name for i in range(len(dataset))]
        if names != [Path(prediction['img_path']).name for prediction in data_samples]:
            raise UsageError("The predictions are not for the images of the config's test set")
        for index, prediction in enumerate(data_samples):
            self.process([dataset[index]['data_samples'].to_dict() | prediction])
        return self.evaluate(len(dataset))


def _get_loading_pipeline(pipeline: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """For analyze_results, which expects MMDetection's two loaders in the training pipeline."""
    try:
        return get_loading_pipeline(pipeline)
    except AssertionError, TypeError:  # other loaders, or the classes of a pure-Python config
        return [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations')]


def get_tool_adapters(tool_name: str, cfg: Config) -> dict[str, Any]:
    """Return the global names to replace in a tool that is run on `cfg`."""
    adapters: dict[str, Any] = {
        'init_default_scope': lambda scope: init_default_scope(scope or 'mmdet')
    }
    match tool_name:
        case 'browse_dataset':
            adapters['DATASETS'] = SimpleNamespace(build=_BrowsableDataset)
        case 'eval_metric':
            adapters['Evaluator'] = partial(_GroundTruthEvaluator, cfg.test_dataloader.dataset)
        case 'analyze_results':
            adapters['get_loading_pipeline'] = _get_loading_pipeline
    return adapters
