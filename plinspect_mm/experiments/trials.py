"""Evaluate one trial's config: by training it, or by running CDGFA on cached predictions."""

from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.registry import METRICS, MODELS
from mmengine import Config
from mmengine.runner import Runner

from plinspect_mm.engine import load_model, merge_config
from plinspect_mm.errors import UsageError
from plinspect_mm.evaluation.functional.cables import Cables
from plinspect_mm.evaluation.functional.wire_counts import count_wires, summarize_wire_counts
from plinspect_mm.evaluation.metrics import PowerLineMetric
from plinspect_mm.experiments.runs import evaluate_checkpoint, train_or_resume
from plinspect_mm.geometry.cdgfa import fit_wires
from plinspect_mm.geometry.line_strips import LineVerifier
from plinspect_mm.structures.wire_maps import get_wire_scores
from plinspect_mm.utils.atomic_write import write_atomically


def train_and_validate(cfg: Config, work_directory: Path) -> dict[str, float]:
    """Train with seed 0, and return the metrics on the validation set, never the test set.

    The checkpoints are deleted, since those of a whole search would fill the disk.
    """
    val_cfg = merge_config(cfg, {})
    val_cfg.test_dataloader, val_cfg.test_evaluator = val_cfg.val_dataloader, val_cfg.val_evaluator
    val_cfg.test_cfg = val_cfg.get('test_cfg') or {}
    try:
        checkpoint_path = train_or_resume(cfg, work_directory, 0, 'none')
        record_path = work_directory / 'scores.json'
        return evaluate_checkpoint(val_cfg, str(checkpoint_path), record_path, 'none')
    finally:
        for path in work_directory.glob('*.pth'):
            path.unlink()


class ScoreMapCache:
    """The wire scores of each validation image before CDGFA, with its ground truth.

    Args:
        directory: Holds INDEX.npz, with `scores` in float16, `truth` (H, W) as bool, the
            (N, 2) pixels of each cable as `arr_0`, `arr_1`..., and for a model with a `line_head`
            its input `image`. It is filled on first use.
    """

    def __init__(self, cfg: Config, checkpoint: str, directory: Path) -> None:
        metric = METRICS.build(cfg.val_evaluator) if 'type' in cfg.val_evaluator else None
        if not isinstance(metric, PowerLineMetric):
            raise UsageError('Tuning CDGFA requires PowerLineMetric as the val_evaluator')
        self.metric = metric
        self._get_model = cache(lambda: load_model(Path(cfg.filename), checkpoint))
        marker_path = directory.with_suffix('.incomplete')
        if not directory.exists() or marker_path.exists():
            marker_path.touch()
            self._write_predictions(cfg, directory)
            marker_path.unlink(missing_ok=True)  # another worker may have finished first
        self.paths = sorted(directory.glob('*.npz'))

    @torch.no_grad()
    def _write_predictions(self, cfg: Config, directory: Path) -> None:
        model: Any = self._get_model()
        wire_labels, model.post_processor = model.post_processor.wire_labels, None
        batches = Runner.build_dataloader(cfg.val_dataloader)
        # CDGFA fits at the network's resolution, which only `predict_tiled` keeps.
        predict = getattr(model, 'predict_tiled', model.test_step)
        samples = (sample for batch in batches for sample in predict(batch))
        for index, sample in enumerate(samples):
            arrays: dict[str, Any] = {
                'scores': get_wire_scores(sample, 0, wire_labels).astype(np.float16)
            }
            if 'line_verifier' in sample:
                arrays['image'] = sample.line_verifier.image
            cables = self.metric.get_cables(sample.to_dict())
            cables_xy = [pixels_xy.astype(np.int32) for pixels_xy in cables.pixels_xy]
            with write_atomically(directory / f'{index}.npz') as path, path.open('wb') as file:
                np.savez(file, *cables_xy, truth=cables.mask, **arrays)

    def validate(self, cfg: Config, work_directory: Path) -> dict[str, float]:
        """Return the metrics of the post-processor in `cfg`. `work_directory` is not used."""
        settings, counts = asdict(MODELS.build(cfg.model.post_processor).settings), []
        for path in self.paths:
            with np.load(path) as arrays:
                scores = arrays['scores'].astype(np.float32)
                cables_xy = [arrays[name] for name in arrays if name.startswith('arr_')]
                # A cache from version 0.1.0 has only the mask.
                cables = Cables(arrays['truth'], cables_xy.copy if cables_xy else None)
                verify = None
                if 'image' in arrays:
                    verify = LineVerifier(arrays['image'], self._get_model().line_head.predict)
            height, width = cables.mask.shape
            fit = fit_wires(scores, output_wh=(width, height), verify=verify, **settings)
            counts.append(count_wires(fit.mask, fit.lines, cables, self.metric.tolerance))
        metrics = summarize_wire_counts(counts)
        return {f'{self.metric.prefix}/{name}': value for name, value in metrics.items()}
