"""A visualization hook that draws wires as `evaluate` does."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmdet.engine.hooks import DetVisualizationHook
from mmdet.registry import HOOKS
from mmdet.structures import DetDataSample
from mmengine.evaluator import Evaluator
from mmengine.runner import Runner

from plinspect_mm.utils.image_io import read_image


@HOOKS.register_module()
class WireVisualizationHook(DetVisualizationHook):
    """Draw the true positives, false positives and misses that `PowerLineMetric` counts.

    Boxes and outlines would hide the wires. With other metrics it is `DetVisualizationHook`, whose
    arguments it takes.
    """

    def after_val_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any, outputs: Sequence[DetDataSample]
    ) -> None:
        step = runner.iter + batch_idx
        if not (metric := self._find_metric(runner.val_evaluator)):
            super().after_val_iter(runner, batch_idx, data_batch, outputs)
        elif step % self.interval == 0:
            self._add_drawing(metric, outputs[0], 'val_img', step)

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any, outputs: Sequence[DetDataSample]
    ) -> None:
        if not (metric := self._find_metric(runner.test_evaluator)):
            super().after_test_iter(runner, batch_idx, data_batch, outputs)
            return
        for sample in outputs:
            self._test_index += 1
            out_file = None
            if self.test_out_dir is not None:
                name = Path(sample.img_path).name
                out_file = str(Path(runner.work_dir, runner.timestamp, self.test_out_dir, name))
            self._add_drawing(metric, sample, 'test_img', self._test_index, out_file)

    def _find_metric(self, evaluator: Evaluator) -> Any:
        return next((x for x in evaluator.metrics if self.draw and hasattr(x, 'draw_errors')), None)

    def _add_drawing(
        self, metric: Any, sample: DetDataSample, name: str, step: int, out_file: str | None = None
    ) -> None:
        path = Path(sample.img_path)
        drawing = metric.draw_errors(read_image(path), sample.to_dict())
        self._visualizer.add_datasample(
            path.name if self.show else name,
            drawing[..., ::-1],
            show=self.show,
            wait_time=self.wait_time,
            out_file=out_file,
            step=step,
        )
