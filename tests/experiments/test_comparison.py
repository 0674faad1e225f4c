"""`plinspect compare`, and the use of its checkpoints by other commands."""

import json
import subprocess
import sys
from pathlib import Path

import plinspect_mm.plugin  # noqa: F401

# isort: split
import pytest
import torch
from mmengine import Config
from mmengine.hooks import IterTimerHook

from plinspect_mm.cli import main
from plinspect_mm.engine import merge_config
from plinspect_mm.experiments.profiling import measure_costs
from plinspect_mm.experiments.table import format_table, get_score_columns
from plinspect_mm.paths import CONFIG_DIR
from plinspect_mm.visualization.mga_plot import plot_mga_detr

TOOL = Path(__file__).parents[2] / 'tools/compare.py'
TINY = """
_base_ = 'plinspect_mm::mga_detr/mga-detr-guided_r50.py'
narrow = dict(in_channels=[128, 256, 512])
model = dict(
    backbone=dict(depth=18, frozen_stages=4),
    neck=[dict(_base_.mvgt, **narrow), dict(_base_.bifpn, **narrow)],
    encoder=dict(num_layers=2, prune_before=[1], keep_ratios=[0.5], fine_tokens=20),
    decoder=dict(num_layers=1),
)
"""
SHORT = """
_base_ = 'plinspect_mm::_base_/cpu_budget.py'
load_from = None
train_cfg = dict(max_epochs=2)
pipeline = [*_base_.load, dict(_base_.resize, scale=(120, 80)), _base_.pack]
train_dataloader = test_dataloader = dict(dataset=dict(pipeline=pipeline))
"""


@pytest.fixture
def arguments(load_config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path('tiny.py').write_text(TINY)
    Path('short.py').write_text(SHORT)
    return ['tiny.py', '--settings', 'short.py', '--out', 'out', '--size', '96x64']


def test_interrupted_comparison_resumes_and_its_checkpoint_runs(
    arguments, monkeypatch, capsys, data_root
):
    epochs = []

    def interrupt_second_epoch(hook, runner):
        epochs.append((runner.seed, runner.epoch))
        if len(epochs) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(IterTimerHook, 'after_train_epoch', interrupt_second_epoch, raising=False)
    arguments = ['compare', *arguments, '--seeds', '3', '4', '--perspective']
    assert main(arguments) == 130
    assert main(arguments) == main(arguments) == 0
    assert epochs == [(3, 0), (3, 1), (3, 1), (4, 0), (4, 1)]

    header, _, row = (line.split(' | ') for line in Path('out/table.md').read_text().splitlines())
    cells = dict(zip(header, row, strict=True))
    assert all('±' in cells[name] for name in ('AP', 'AP50', 'AP small', 'AP broken', 'AP warped'))
    assert all(float(cells[name]) > 0 for name in ('Params (M)', 'GFLOPs', 'Images/s'))

    assert main([*arguments, '--cfg-options', 'optim_wrapper.optimizer.lr=1']) == 2
    assert 'other settings (optim_wrapper.optimizer.lr)' in capsys.readouterr().err

    image_path, checkpoint = data_root / 'insulators/images/0.jpg', 'out/tiny/seed-3/epoch_2.pth'
    model = ['--config', 'tiny.py', '--checkpoint', checkpoint, '--min-score', '0']
    assert main(['run', str(image_path), '--out', 'results', *model]) == 0
    fittings = json.loads(Path('results/results.jsonl').read_text().splitlines()[-1])['fittings']
    assert {fitting['label'] for fitting in fittings} & {'insulator', 'broken'}

    titles = [
        axes.get_title() for axes in plot_mga_detr(Path('tiny.py'), checkpoint, image_path).axes
    ]
    assert titles[0].startswith('AMM round 1: 20 of')
    assert titles[2:] == [f'MVGT view {number}' for number in (1, 2, 3, 4)]


def test_two_ranks_write_one_table(arguments):
    launch = [sys.executable, '-m', 'torch.distributed.run', '--standalone', '--nproc-per-node=2']
    options = ['--launcher', 'pytorch', '--only', 'scores', '--perspective']
    process = subprocess.run([*launch, TOOL, *arguments, *options], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert process.stdout.count('| Config |') == 1
    steps = torch.load('out/tiny/seed-0/epoch_2.pth')['meta']['iter']
    assert steps == 2  # one rank alone would take two steps an epoch


def test_detr_costs_match_published_values(load_config):
    """The DETR paper's 41 M parameters, and torchvision's 4.09 GFLOPs for ResNet-50 at 224 px."""
    costs = measure_costs(load_config(CONFIG_DIR / 'baselines/detr_r50.py'), (224, 224), repeats=1)
    assert costs['Params (M)'] == pytest.approx(41.5, abs=0.2)
    assert 4.09 + 1 < costs['GFLOPs'] < 4.09 + 1.6  # the transformer adds 1.3
    assert 4 * 41.5 < costs['Peak MB'] < 4 * 41.5 + 50


def test_table_columns_and_escaping():
    scores = {f'coco/bbox_mAP{end}': 0.25 for end in ('', '_50', '_m', '_l')}
    columns = get_score_columns(scores | {'coco/bbox_mAP_s': -1, 'coco/a|b_precision': 0.5})
    assert columns == {'AP': 25, 'AP50': 25, 'AP medium': 25, 'AP large': 25, 'AP a|b': 50}
    table = format_table({'<x>': [{'AP': 20}, {'AP': 22}], 'y': [{'AP a|b': 50}]}).splitlines()
    assert table[0] == r'| Config | AP | AP a\|b |'
    assert table[2:] == [r'| \<x\> | 21.0 ± 1.4 |  |', '| y |  | 50.0 |']


def test_delete_key_applies_to_every_row():
    rows = [Config(dict(optimizer=dict(type='SGD', momentum=0.9))) for _ in range(2)]
    settings = dict(optimizer=dict(_delete_=True, type='AdamW'))
    assert [merge_config(row, settings).optimizer for row in rows] == [dict(type='AdamW')] * 2
