"""The launch scripts, on two real processes."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import cv2
import pytest

TOOLS = Path(__file__).parents[1] / 'tools'

# One of the three images has no object, so with batch_size=1 a rank gets an empty batch.
MGA_DETR = """
_base_ = 'plinspect_mm::mga_detr/mga-detr_r50.py'
load_from = None
narrow = dict(in_channels=[128, 256, 512])
model = dict(
    backbone=dict(depth=18, frozen_stages=3),
    neck=[dict(_base_.mvgt, **narrow), dict(_base_.bifpn, **narrow)],
    encoder=dict(num_layers=2, prune_before=[1], keep_ratios=[0.5], fine_tokens=20),
    decoder=dict(num_layers=1),
)
transforms = [dict(type=name) for name in ('LoadImageFromFile', 'LoadAnnotations', 'PackDetInputs')]
transforms.insert(2, dict(type='Resize', scale=(120, 80)))
loader = dict(batch_size=1, num_workers=0, persistent_workers=False)
loader.update(dataset=dict(pipeline=transforms))
train_dataloader = val_dataloader = test_dataloader = loader
val_evaluator = test_evaluator = [_base_.val_evaluator, dict(type='ScoreSum')]
param_scheduler = [dict(_base_.param_scheduler[1], threshold=10, threshold_rule='abs')]
train_cfg = dict(max_epochs=3, val_interval=1)
"""
WIRE_NET = """
_base_ = 'plinspect_mm::power_line/wire-net-v2.py'
load_from = 'plinspect_mm://weights/wire-net-v2.pth'
model = dict(backbone=dict(init_cfg=None), post_processor=None)
crops = dict(length=8, crop_size=64, wire_share=0, background_share=0.9)
train_dataloader = dict(batch_size=1, num_workers=0, persistent_workers=False, dataset=crops)
val_dataloader = test_dataloader = dict(dataset=dict(data_prefix=dict(img='three')))
val_evaluator = test_evaluator = dict(score_thr=0.01)
train_cfg = dict(max_epochs=1, val_interval=1)
"""
PROBES = """
import pathlib
from mmdet.registry import HOOKS, METRICS
from mmengine.evaluator import BaseMetric
from mmengine.hooks import Hook

@HOOKS.register_module()
class RecordStateHook(Hook):
    def after_train(self, runner):
        total = sum(p.sum().item() for p in runner.model.state_dict().values())
        learning_rate = max(runner.optim_wrapper.get_lr()['lr'])
        pathlib.Path(f'rank-{runner.rank}').write_text(str([total, learning_rate]))

@METRICS.register_module()
class ScoreSum(BaseMetric):  # an untrained model's AP is 0 on any number of ranks
    default_prefix = 'sum'
    def process(self, batch, samples):
        self.results += [sample['pred_instances']['scores'].sum().item() for sample in samples]
    def compute_metrics(self, results):
        return {'scores': sum(results)}
"""
WITH_PROBES = """
custom_imports = dict(imports=['plinspect_mm.plugin', 'probes'])
custom_hooks = [dict(type='RecordStateHook')]
"""


@pytest.fixture
def start_process(data_root, tmp_path):
    (tmp_path / 'probes.py').write_text(PROBES)
    shutil.copytree(data_root / 'ttpla/val', image_directory := tmp_path / 'three')
    shutil.copy(image_directory / '0.json', image_directory / '2.json')
    shutil.copy(image_directory / '1.jpg', image_directory / '2.jpg')
    with socket.create_server(('127.0.0.1', 0)) as server:
        port = server.getsockname()[1]
    environment = os.environ | {
        'PLINSPECT_DATA': str(data_root),
        'PYTHONPATH': f'{tmp_path}{os.pathsep}{TOOLS.parent}',
        'PATH': f'{Path(sys.executable).parent}{os.pathsep}{os.environ["PATH"]}',
        'PORT': str(port),
        'CUDA_VISIBLE_DEVICES': '',
    }

    def start_command(*command, **variables):
        command = [*command, '--work-dir', 'work']
        pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        return subprocess.Popen(command, cwd=tmp_path, env=environment | variables, **pipes)

    return start_command


def wait_for_metrics(process):
    log = process.communicate(timeout=400)[0]
    assert process.returncode == 0, log
    line = re.findall(r'Epoch\((?:val|test)\).*', log)[-1]
    return dict(re.findall(r'(\w+/\S+): (\S+)', line))


def test_mga_detr_trains_on_two_nodes_and_metrics_match_one_process(start_process, tmp_path):
    (tmp_path / 'child.py').write_text(MGA_DETR + WITH_PROBES)
    script = TOOLS / 'dist_train.sh'
    first, second = (start_process(script, 'child.py', '1', NNODES='2', NODE_RANK=n) for n in '01')
    two_rank_metrics = wait_for_metrics(first)
    second.communicate(timeout=60)
    states = [json.loads((tmp_path / f'rank-{rank}').read_text()) for rank in '01']
    assert states[0] == states[1]
    assert states[0][1] == pytest.approx(0.9e-4)  # one plateau reduction, after the second epoch

    single_process = start_process(
        sys.executable, TOOLS / 'test.py', 'child.py', 'work/epoch_3.pth'
    )
    assert wait_for_metrics(single_process) == two_rank_metrics
    assert float(two_rank_metrics['sum/scores']) > 0


def test_wire_model_trains_on_two_ranks_and_metrics_match_one_rank(start_process, tmp_path):
    (tmp_path / 'child.py').write_text(WIRE_NET + WITH_PROBES)
    two_rank_metrics = wait_for_metrics(start_process(TOOLS / 'dist_train.sh', 'child.py', '2'))
    assert (tmp_path / 'rank-0').read_text() == (tmp_path / 'rank-1').read_text()
    assert (
        wait_for_metrics(start_process(TOOLS / 'dist_test.sh', 'child.py', 'work/epoch_1.pth', '1'))
        == two_rank_metrics
    )
    assert two_rank_metrics['wire/accuracy'] != '100.0000'


# Rank 1 dies in the first attempt, once there is a record.
DYING_WORKER = """
import os, pathlib, signal, threading, time
from plinspect_mm.cli import main

def kill_after_first_record():
    while not any('"lines"' in path.read_text() for path in pathlib.Path().glob('out/*.jsonl')):
        time.sleep(0.005)
    pathlib.Path('killed').touch()
    os.kill(os.getpid(), signal.SIGKILL)

if os.environ['RANK'] == '1' and os.environ['TORCHELASTIC_RESTART_COUNT'] == '0':
    threading.Thread(target=kill_after_first_record).start()
raise SystemExit(main(['run', 'images', '--out', 'out', '--only', 'lines', '--device', 'cpu']))
"""


def test_run_finishes_under_torchrun_restarts_after_a_worker_dies(scene, tmp_path):
    (tmp_path / 'worker.py').write_text(DYING_WORKER)
    (tmp_path / 'images').mkdir()
    for index in range(8):
        cv2.imwrite(tmp_path / f'images/{index}.png', scene[0][300:660, 600 + index : 1080])
    torchrun = [sys.executable, '-m', 'torch.distributed.run', '--standalone']
    command = [*torchrun, '--nproc-per-node=2', '--max-restarts=1', 'worker.py']
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr
    assert (tmp_path / 'killed').exists()
    records = map(json.loads, (tmp_path / 'out/results.jsonl').read_text().splitlines())
    names = sorted(Path(record['source']).name for record in records if 'lines' in record)
    assert names == [f'{index}.png' for index in range(8)]
