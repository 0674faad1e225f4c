"""Find the wire network's errors on its own training images, repeatedly during training."""

from functools import partial
from typing import Any

import numpy as np
import torch
from mmdet.registry import HOOKS
from mmdet.structures import DetDataSample
from mmengine.dist import get_dist_info
from mmengine.hooks import Hook
from mmengine.runner import Runner

from plinspect_mm.engine.model_unwrapping import unwrap_detector


@HOOKS.register_module()
class HardExampleMiningHook(Hook):
    """Before each epoch, predict whole images of a `WireCropDataset` and record the errors.

    The dataset then centers crops on them, and samples true and false lines for a `line_head`.
    Each rank mines other images, for its own crops.

    Args:
        images_per_epoch: How many images to predict. Successive epochs cycle through the dataset.
        begin_epoch: The first epoch, from 0, to mine before. An untrained network errs everywhere.
    """

    def __init__(self, images_per_epoch: int = 200, begin_epoch: int = 0) -> None:
        self.images_per_epoch, self.begin_epoch = images_per_epoch, begin_epoch
        self._resumed: dict[str, torch.Tensor] = {}

    def before_train_epoch(self, runner: Runner) -> None:
        dataset = runner.train_dataloader.dataset
        if not hasattr(dataset, 'hard_examples'):  # a child config has replaced the dataset
            return
        for key, tensor in dataset.get_mined_tensors().items():
            if key in self._resumed and self._resumed[key].shape == tensor.shape:
                tensor.copy_(self._resumed[key])
        self._resumed = {}
        if runner.epoch < self.begin_epoch:
            return

        detector = unwrap_detector(runner.model)  # without tiling and post-processing
        image_count, (rank, world_size) = len(dataset.images), get_dist_info()
        start = runner.epoch * self.images_per_epoch + rank * image_count // world_size
        indices = np.roll(np.random.default_rng(0).permutation(image_count), -start)
        detector.eval()
        for index in indices[: self.images_per_epoch].tolist():
            dataset.mine_image(index, partial(_predict_scores, detector))
        detector.train()
        runner.logger.info(
            'Known errors: %d px of false positives and %d px of false negatives',
            *dataset.hard_examples.areas.sum((1, 2, 3)).tolist(),
        )

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        dataset = runner.train_dataloader.dataset
        if 'optimizer' in checkpoint and hasattr(dataset, 'hard_examples'):
            checkpoint |= {key: value.clone() for key, value in dataset.get_mined_tensors().items()}

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        if runner._resume:
            self._resumed = {
                key: value for key, value in checkpoint.items() if torch.is_tensor(value)
            }


@torch.no_grad()
def _predict_scores(detector: Any, image: np.ndarray) -> np.ndarray:
    sample = DetDataSample(metainfo={'img_shape': image.shape[:2], 'ori_shape': image.shape[:2]})
    batch = {'inputs': [torch.from_numpy(image).permute(2, 0, 1)], 'data_samples': [sample]}
    return detector.test_step(batch)[0].pred_wire_map.scores[0].cpu().numpy()
