"""COCO's scores for a `CocoByNameDataset`."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.datasets.api_wrappers import COCO
from mmdet.evaluation import CocoMetric
from mmdet.registry import METRICS
from mmengine.fileio import dump, get_local_path, load

from plinspect_mm.annotations.coco_by_name import Coco, align_with_images, read_coco_by_name
from plinspect_mm.structures.class_names import normalize_class_name


@METRICS.register_module()
class CocoByNameMetric(CocoMetric):
    """`CocoMetric` with the categories of `ann_file` matched to the dataset's classes by name.

    The result files under `outfile_prefix` have the image and category ids of `ann_file`.

    Args:
        classes: The classes to score, if `ann_file` annotates only some of the dataset's.
        settings: The other arguments of `CocoMetric`.
    """

    def __init__(
        self, ann_file: str, classes: Sequence[str] | None = None, **settings: Any
    ) -> None:
        super().__init__(**settings)
        self.ann_file, self.classes = ann_file, classes

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        if self.cat_ids is None:  # the classes are known only once a loop has built its dataset
            classes = self.classes or self.dataset_meta['classes']
            with get_local_path(self.ann_file, backend_args=self.backend_args) as path:
                self._set_ground_truth(read_coco_by_name(Path(path), classes))
            # COCOeval sorts category ids, so the file's own would permute the per-class scores.
            self.cat_ids: list[int] | None = list(range(len(classes)))
        start = len(self.results)
        super().process(data_batch, data_samples)
        for (image, prediction), sample in zip(self.results[start:], data_samples, strict=True):
            image['img_path'] = sample.get('img_path')
            if self.classes:
                self._select_classes(prediction, self.classes)

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        self._align_ground_truth([image for image, _ in results])
        scores = super().compute_metrics(results)
        if self.outfile_prefix is not None:
            self._restore_source_ids(f'{self.outfile_prefix}.bbox.json')
            if 'masks' in results[0][1]:
                self._restore_source_ids(f'{self.outfile_prefix}.segm.json')
        return scores

    def _select_classes(self, prediction: dict[str, Any], classes: Sequence[str]) -> None:
        """Relabel `prediction` by index in `classes`, and drop its other instances, in place."""
        indices = {normalize_class_name(name): index for index, name in enumerate(classes)}
        new_labels = [
            indices.get(normalize_class_name(x), -1) for x in self.dataset_meta['classes']
        ]
        prediction['labels'] = np.take(new_labels, prediction['labels'])
        is_kept = prediction['labels'] >= 0
        for key in prediction.keys() & {'bboxes', 'scores', 'labels', 'mask_scores'}:
            prediction[key] = prediction[key][is_kept]
        if 'masks' in prediction:
            prediction['masks'] = list(compress(prediction['masks'], is_kept))

    def _set_ground_truth(self, coco: Coco) -> None:
        self._coco_api = COCO()
        self._coco_api.dataset = coco
        self._coco_api.createIndex()

    def _align_ground_truth(self, images: Sequence[dict[str, Any]]) -> None:
        """Rotate or scale annotations as the dataset did, where an image's size is undeclared."""
        declared_sizes = {key: (x['width'], x['height']) for key, x in self._coco_api.imgs.items()}
        image_paths = {
            image['img_id']: Path(image['img_path'])
            for image in images
            if image['img_path']
            and (image['width'], image['height']) != declared_sizes.get(image['img_id'])
        }
        if image_paths:
            coco = align_with_images(self._coco_api.dataset, Path(self.ann_file), image_paths)
            self._set_ground_truth(coco)

    def _restore_source_ids(self, result_file: str) -> None:
        predictions = load(result_file)
        for entry in predictions:
            entry['image_id'] = self._coco_api.imgs[entry['image_id']]['source_id']
            entry['category_id'] = self._coco_api.cats[entry['category_id']]['source_id']
        dump(predictions, result_file)
