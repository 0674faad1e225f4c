"""How much a trained MVGT contributes: the size of its residual, and the scores without it.

python benchmarks/mvgt_contribution.py CONFIG CHECKPOINT
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import plinspect_mm.plugin  # noqa: F401

# isort: split
import torch
from torch import Tensor, nn

from plinspect_mm.engine import build_runner, load_config, merge_config
from plinspect_mm.experiments.table import format_table, get_score_columns
from plinspect_mm.models import MVGT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('config', type=Path)
    parser.add_argument('checkpoint')
    args = parser.parse_args()
    ratios: list[list[Tensor]] = []

    def remove_residual(
        _: nn.Module, inputs: tuple[Sequence[Tensor], ...], outputs: Sequence[Tensor]
    ) -> tuple[Tensor, ...]:
        # With `warp_images`, the channels of the views follow those of the image.
        pairs = [(x[:, : y.shape[1]], y) for x, y in zip(inputs[0], outputs, strict=True)]
        ratios.append([(output - level).norm() / level.norm() for level, output in pairs])
        return tuple(level for level, _ in pairs)

    with tempfile.TemporaryDirectory() as directory:
        overrides = {'load_from': args.checkpoint, 'work_dir': directory, 'log_level': 'ERROR'}
        runner = build_runner(merge_config(load_config(args.config), overrides))
        necks = [module for module in runner.model.modules() if isinstance(module, MVGT)]
        if len(necks) != 1:
            parser.error(f'expected one MVGT in {args.config}, got {len(necks)}')
        rows = {'As trained': [get_score_columns(runner.test())]}
        necks[0].register_forward_hook(remove_residual)
        rows['Without the views'] = [get_score_columns(runner.test())]
    print(format_table(rows))
    percentages = (100 * torch.tensor(ratios).mean(dim=0)).tolist()
    print("The residual's norm over its level's:", *(f'{value:.1f}%' for value in percentages))


if __name__ == '__main__':
    main()
