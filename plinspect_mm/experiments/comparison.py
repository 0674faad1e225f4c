"""Train, evaluate and profile several configs, and write their table."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import reduce
from pathlib import Path
from typing import Any

from mmengine import Config, dist

from plinspect_mm.engine import load_config, merge_config
from plinspect_mm.engine.config_loading import wrap_config_errors
from plinspect_mm.experiments.profiling import measure_costs
from plinspect_mm.experiments.runs import evaluate_checkpoint, have_same_training, train_or_resume
from plinspect_mm.experiments.settings_record import claim_directory, write_json
from plinspect_mm.experiments.table import Scores, format_table, get_score_columns
from plinspect_mm.experiments.user_errors import convert_user_errors
from plinspect_mm.experiments.warped_dataset import make_warped_test_config
from plinspect_mm.utils.atomic_write import write_atomically


@dataclass(frozen=True)
class ComparisonResult:
    """The result of `compare`. As a string, it is the table.

    Attributes:
        rows: For each config, the columns of each seed, followed by those of its costs.
        table: The content of table.md on the main rank, and empty on the others.
    """

    rows: dict[str, list[Scores]]
    table: str
    failed = False

    def __str__(self) -> str:
        return self.table


def load_rows(
    config_paths: Mapping[str, Path], settings_path: Path | None, cfg_options: Mapping[str, Any]
) -> dict[str, Config]:
    """Load each config, and merge in the settings, its matching `rows` and then `cfg_options`."""
    settings = load_config(settings_path)._to_lazy_dict() if settings_path else {}
    settings_by_pattern = settings.pop('rows', {})
    rows = {}
    for name, path in config_paths.items():
        matching = [v for pattern, v in settings_by_pattern.items() if fnmatchcase(name, pattern)]
        with wrap_config_errors(path):
            rows[name] = reduce(merge_config, [settings, *matching, cfg_options], load_config(path))
    return rows


@dataclass(frozen=True)
class Comparison:
    """The runs of the configs `rows`, in one subdirectory of `output_directory` each."""

    rows: dict[str, Config]
    output_directory: Path
    launcher: str = 'none'

    @convert_user_errors()
    def run(
        self, seeds: Sequence[int], perspective: bool, cost_size_wh: tuple[int, int] | None
    ) -> ComparisonResult:
        """Do the steps that have no stored result yet, and write table.md.

        Args:
            perspective: Add the columns "AP warped" and "AP50 warped".
            cost_size_wh: The image size for the cost columns, or None to omit them.
        """
        if self.launcher != 'none' and not dist.is_distributed():
            env_cfg = next(iter(self.rows.values())).get('env_cfg', {})
            dist.init_dist(self.launcher, **env_cfg.get('dist_cfg', {}))
        for name, cfg in self.rows.items():
            claim_directory(self.output_directory / name, cfg)

        results = {
            name: [self._evaluate_row(name, seed, perspective) for seed in seeds]
            for name in self.rows
        }
        if not dist.is_main_process():
            return ComparisonResult(results, '')
        if cost_size_wh:  # last, so that no training runs during the timing
            for name in self.rows:
                results[name].append(self._measure_row(name, cost_size_wh))
        table = format_table(results)
        with write_atomically(self.output_directory / 'table.md') as temporary_path:
            temporary_path.write_text(table, 'utf-8')
        return ComparisonResult(results, table)

    def _train_row(self, name: str, seed: int) -> str:
        """Return the row's checkpoint. Rows with the same training use that of the first one."""
        cfg = self.rows[name]
        if not cfg.get('train_cfg'):
            return cfg.get('load_from')
        owner = next(other for other in self.rows if have_same_training(self.rows[other], cfg))
        work_directory = self.output_directory / owner / f'seed-{seed}'
        return str(train_or_resume(self.rows[owner], work_directory, seed, self.launcher))

    def _evaluate_row(self, name: str, seed: int, perspective: bool) -> Scores:
        checkpoint, row_directory = self._train_row(name, seed), self.output_directory / name

        def evaluate_config(cfg: Config, record_name: str) -> dict[str, float]:
            record_path = row_directory / f'seed-{seed}' / record_name
            metrics = evaluate_checkpoint(cfg, checkpoint, record_path, self.launcher)
            return get_score_columns(metrics)

        # `CocoMetric` returns no metrics for a model without detections.
        columns = evaluate_config(self.rows[name], 'scores.json') or {'AP': 0.0}
        if perspective:
            warped_cfg = make_warped_test_config(self.rows[name], row_directory / 'warped-set')
            warped = evaluate_config(warped_cfg, 'scores-warped.json')
            columns |= {f'{key} warped': warped.get(key, 0.0) for key in ('AP', 'AP50')}
        return columns

    def _measure_row(self, name: str, size_wh: tuple[int, int]) -> Scores:
        record_path = self.output_directory / name / 'costs-{}x{}.json'.format(*size_wh)
        if not record_path.exists():
            write_json(record_path, measure_costs(self.rows[name], size_wh))
        return json.loads(record_path.read_bytes())
