"""A hook that compares a fine-tuned model with the checkpoint that it started from."""

import json
from collections.abc import Mapping
from pathlib import Path

import torch
from mmdet.registry import HOOKS
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner

from plinspect_mm.utils.atomic_write import write_atomically
from plinspect_mm.utils.text_table import format_table

COMPARISON_NAME = 'comparison.json'
_STATE_KEY = 'starting_scores'  # in the message hub, which checkpoints store


@HOOKS.register_module()
class StartingScoreHook(Hook):
    """Score `load_from` on the validation set before training, and end with the comparison.

    The table goes to the log, and its values to `comparison.json` in the work directory.
    """

    priority = 'LOW'

    def __init__(self) -> None:
        self._final_scores: dict[str, float] | None = None

    def before_train(self, runner: Runner) -> None:
        if runner._load_from and not runner.iter and runner.val_loop:
            runner.logger.info(f'Scoring the starting checkpoint {runner._load_from}')
            scores = _validate(runner)
            runner.message_hub.update_info(_STATE_KEY, scores)
            rows = [[name, f'{value:.3f}'] for name, value in scores.items()]
            runner.logger.info('\n' + format_table([['metric', 'before'], *rows]))

    def after_val_epoch(self, runner: Runner, metrics: Mapping[str, float] | None = None) -> None:
        if runner.message_hub.get_info(_STATE_KEY) is not None and runner.iter == runner.max_iters:
            # The logger's timings have no prefix.
            self._final_scores = {k: float(x) for k, x in (metrics or {}).items() if '/' in k}

    def after_train(self, runner: Runner) -> None:
        if (before := runner.message_hub.get_info(_STATE_KEY)) is not None and runner.val_loop:
            after = _validate(runner) if self._final_scores is None else self._final_scores
            _report_comparison(runner, before, after)


@torch.no_grad()
def _validate(runner: Runner) -> dict[str, float]:
    """Validate without calling hooks, which would save a best checkpoint or step a scheduler."""
    loop = runner.val_loop
    runner.model.eval()
    for batch in loop.dataloader:
        loop.evaluator.process(runner.model.val_step(batch), batch)
    metrics = loop.evaluator.evaluate(len(loop.dataloader.dataset))
    runner.model.train()
    return {name: float(value) for name, value in metrics.items()}


@master_only
def _report_comparison(
    runner: Runner, before: Mapping[str, float], after: Mapping[str, float]
) -> None:
    # `CocoMetric` gives no score without detections, and -1 or NaN without objects.
    pairs = {name: (before.get(name, 0.0), after.get(name, 0.0)) for name in {**before, **after}}
    pairs = {name: pair for name, pair in pairs.items() if all(x >= 0 for x in pair)}
    comparison = {name: {'before': old, 'after': new} for name, (old, new) in pairs.items()}
    with write_atomically(Path(runner.work_dir, COMPARISON_NAME)) as temporary_path:
        temporary_path.write_text(json.dumps(comparison, indent=2))

    rows = [[name, f'{x:.3f}', f'{y:.3f}', f'{y - x:+.3f}'] for name, (x, y) in pairs.items()]
    table = format_table([['metric', 'before', 'after', 'change'], *rows])
    image_count = len(runner.val_loop.dataloader.dataset)
    checkpoint = runner.message_hub.get_info('last_ckpt') or 'the fine-tuned model'
    runner.logger.info(
        f'The starting checkpoint and {checkpoint}, on {image_count} validation images:\n{table}'
    )
