"""`plinspect train`, `plinspect test`, and MMDetection's other tools through `launch`."""

import ast
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import pytest
import torch
from mmengine import load

import plinspect_mm
from plinspect_mm import cli, launch
from plinspect_mm.evaluation.functional.error_drawing import OUTCOME_BGR
from plinspect_mm.paths import (
    INSULATOR_CHECKPOINT,
    INSULATOR_CONFIG,
    WIRE_CHECKPOINT,
    WIRE_CONFIG,
    find_upstream_tools,
)

WIRE_NET = """
_base_ = 'plinspect_mm::power_line/wire-net.py'
model = dict(backbone=dict(init_cfg=None))
train_dataloader = dict(batch_size=2, dataset=dict(length=4, crop_size=64))
train_cfg = dict(max_epochs=1, val_interval=1)
default_hooks = dict(checkpoint=dict(save_best='wire/DSC'), logger=dict(interval=1))
"""

MASK_RCNN = """
_base_ = 'plinspect_mm::power_line/mask-rcnn_r50.py'
model = dict(
    tile_size=(128, 96),
    backbone=dict(depth=18, base_channels=4),
    neck=dict(in_channels=[4, 8, 16, 32]),
    roi_head=dict(bbox_head=dict(fc_out_channels=8), mask_head=dict(num_convs=0)),
    train_cfg=dict(rcnn=dict(sampler=dict(num=8))),
    test_cfg=dict(rpn=dict(max_per_img=4)),
)
load_from = None
train_dataloader = dict(batch_size=1, num_workers=0, persistent_workers=False)
train_cfg = dict(max_iters=2, val_interval=2)
"""

# Nothing in this dataset or its pipeline belongs to the plugin, so unpickling does not import it.
UPSTREAM_DATASET = """
_base_ = 'plinspect_mm::fittings/insulator-net.py'
model = dict(backbone=dict(init_cfg=None))
pipeline = [dict(type=name) for name in ('LoadImageFromFile', 'LoadAnnotations', 'PackDetInputs')]
dataset = dict(_base_.fittings.train, type='CocoDataset', ann_file=ANNOTATIONS, pipeline=pipeline)
train_dataloader = dict(batch_size=3, num_workers=1, dataset=dict(dataset, _delete_=True))
train_cfg = dict(max_epochs=1)
val_dataloader = val_evaluator = val_cfg = None
env_cfg = dict(mp_cfg=dict(mp_start_method='spawn'))
"""

DETR = """
_base_ = 'plinspect_mm::baselines/detr_r50.py'
load_from = None
model = dict(backbone=dict(depth=18, base_channels=4), neck=dict(in_channels=[32]))
model.update(encoder=dict(num_layers=1), decoder=dict(num_layers=1))
train_dataloader = dict(num_workers=0, persistent_workers=False)
"""


@pytest.fixture(autouse=True)
def use_temporary_directory(load_config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parse_dsc(log):
    return float(re.findall(r'wire/DSC: ([\d.]+)', log)[-1])


@pytest.mark.parametrize(('name', 'positionals'), [('train', ['a.py']), ('test', ['a.py', 'b'])])
def test_cli_takes_every_upstream_flag_with_the_same_default(name, positionals, monkeypatch):
    monkeypatch.setenv('LOCAL_RANK', '0')
    monkeypatch.setattr(sys, 'argv', [name, *positionals])
    script = find_upstream_tools()[name]
    upstream = vars(runpy.run_path(str(script))['parse_args']())
    defaults = getattr(plinspect_mm, name).__kwdefaults__
    assert {key: upstream[key] or None for key in list(upstream)[len(positionals) :]} == {
        key: value or None for key, value in defaults.items()
    }
    flags = set(re.findall(r"'(--[\w-]+)'", script.read_text()))
    subparser = cli.build_parser()._subparsers._group_actions[0].choices[name]
    assert set(subparser._option_string_actions) - {'-h', '--help'} == flags


def test_train_keeps_best_checkpoint_and_resumes_in_a_moved_directory():
    Path('child.py').write_text(WIRE_NET)
    assert plinspect_mm.train('child.py', work_dir='first').name == 'epoch_1.pth'
    assert Path('first/best_wire_DSC_epoch_1.pth').exists()

    shutil.move('first', 'moved')
    options = ['--work-dir', 'moved', '--resume', '--cfg-options', 'train_cfg.max_epochs=2']
    assert cli.main(['train', 'child.py', *options]) == 0
    (log_path,) = sorted(Path('moved').glob('*/*.log'))[1:]
    assert re.findall(r'Epoch\(train\) +\[(\d)\]', log_path.read_text()) == ['2', '2']
    states = torch.load('moved/epoch_2.pth')['optimizer']['state']
    assert states[len(states) - 1]['step'] == 4


def test_mask_rcnn_trains_and_tests_on_whole_frames():
    Path('child.py').write_text(MASK_RCNN)
    checkpoint = plinspect_mm.train('child.py', work_dir='work')
    val_dsc = parse_dsc(next(Path('work').glob('*/*.log')).read_text())
    metrics = plinspect_mm.test('child.py', checkpoint, work_dir='work', out='a.pkl', show_dir='s')
    assert metrics['wire/DSC'] == pytest.approx(val_dsc, abs=1e-4)
    assert load('a.pkl')[0]['pred_instances']['masks'][0]['size'] == [160, 240]
    assert len(list(Path('work').glob('*/s/*.jpg'))) == 2


def test_spawned_worker_loads_an_upstream_dataset(data_root):
    plinspect_mm.convert(data_root / 'insulators/train.json', 'converted')
    annotations = Path('converted/annotations/train.json').resolve()
    source = UPSTREAM_DATASET.replace('ANNOTATIONS', repr(str(annotations)))
    Path('child.py').write_text(source)
    images = f'train_dataloader.dataset.data_prefix.img={annotations.parents[1] / "images"}'
    command = [sys.executable, '-m', 'plinspect_mm', 'train', 'child.py', '--cfg-options', images]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert Path('work_dirs/child/epoch_1.pth').exists()


def test_shipped_wire_model_is_evaluated_with_tta(scene_directory):
    options = {'test_dataloader.dataset.data_prefix.img': str(scene_directory)}
    metrics = plinspect_mm.test(WIRE_CONFIG, WIRE_CHECKPOINT, tta=True, cfg_options=options)
    assert metrics['wire/DSC'] > 75


def test_show_dir_draws_the_pixels_that_are_scored(scene_directory):
    options = {'test_dataloader.dataset.data_prefix.img': str(scene_directory)}
    metrics = plinspect_mm.test(
        WIRE_CONFIG, WIRE_CHECKPOINT, work_dir='work', show_dir='s', cfg_options=options
    )
    (path,) = Path('work').glob('*/s/*')
    height = len(cv2.imread(scene_directory / path.name))
    drawing = cv2.imread(path)[:height]
    missed, false, true = ((drawing == color).all(-1).sum() for color in OUTCOME_BGR.values())
    assert 200 * true / (2 * true + false + missed) == pytest.approx(metrics['wire/DSC'])


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        (['missing.py'], 'missing.py'),
        (['child.py', '--cfg-options', 'model.neck.type=BiFNP'], 'BiFNP is not in'),
        (['child.py', '--cfg-options', 'model.bbox_head.num_classes=80'], 'num_classes to 3'),
        (['child.py', '--cfg-options', 'train_dataloader.dataset.data_root=lost'], 'lost'),
        # With no run to resume, it starts from `load_from`.
        (['child.py', '--resume', '--cfg-options', 'load_from=coco.pth'], 'coco.pth'),
        (['child.py', '--cfg-options', 'load_from=child.py'], 'child.py is damaged'),
    ],
)
def test_train_exits_2_on_invalid_arguments(capsys, arguments, message):
    Path('child.py').write_text(DETR)
    assert cli.main(['train', *arguments]) == 2
    last_line = capsys.readouterr().err.splitlines()[-1]
    assert last_line.startswith('plinspect: ')
    assert message in last_line


def test_launch_lists_the_tools_for_an_unknown_name(capsys):
    assert launch.main(['browse']) == 2
    assert 'browse_dataset' in capsys.readouterr().err


def test_launch_runs_a_copy_of_train_py_with_the_plugins_runner(capsys):
    shutil.copy(find_upstream_tools()['train'], 'my_train.py')
    Path('child.py').write_text(DETR)
    arguments = ['my_train.py', 'child.py', '--cfg-options', 'model.bbox_head.num_classes=80']
    assert launch.main(arguments) == 2
    assert 'num_classes to 3' in capsys.readouterr().err


def test_launch_runs_a_script_without_main():
    source = "import sys, mmcv.ops\nif __name__ == '__main__':\n    open(sys.argv[1], 'w').close()"
    Path('script.py').write_text(source)
    assert launch.main(['script.py', 'created']) == 0
    assert Path('created').exists()


def test_print_config(capsys):
    assert launch.main(['print_config', str(WIRE_CONFIG)]) == 0
    assert "type='TiledDetector'" in capsys.readouterr().out


@pytest.mark.parametrize(
    ('config', 'option', 'expected_count'),
    [
        (WIRE_CONFIG, 'train_dataloader.dataset.length=6', 6),
        (INSULATOR_CONFIG, 'log_level=INFO', 3),
    ],
    ids=['wires', 'fittings'],
)
def test_browse_dataset_writes_each_sample_once(config, option, expected_count):
    arguments = [str(config), '--not-show', '--output-dir', 'samples', '--cfg-options', option]
    assert launch.main(['browse_dataset', *arguments]) == 0
    paths = list(Path('samples').iterdir())
    assert len(paths) == expected_count
    assert all(cv2.imread(path) is not None for path in paths)


@pytest.mark.parametrize('kind', ['wires', 'fittings'])
def test_eval_metric_and_analyze_results_read_saved_predictions(kind, scene_directory, capsys):
    config, checkpoint = INSULATOR_CONFIG, INSULATOR_CHECKPOINT
    options = {'model.test_cfg.score_thr': 0, 'model.test_cfg.max_per_img': 3}
    if kind == 'wires':
        config, checkpoint = WIRE_CONFIG, WIRE_CHECKPOINT
        options = {'test_dataloader.dataset.data_prefix.img': 'two'}
        for path in shutil.copytree(scene_directory, Path('two')).glob('a.*'):
            shutil.copy(path, path.with_stem('b'))
    expected = plinspect_mm.test(config, checkpoint, out='a.pkl', cfg_options=options)
    flags = ['--cfg-options', *(f'{key}={value}' for key, value in options.items())]

    capsys.readouterr()
    assert launch.main(['eval_metric', str(config), 'a.pkl', *flags]) == 0
    printed = re.sub(r'np\.float\d+', '', capsys.readouterr().out.splitlines()[-1])
    actual = ast.literal_eval(printed.replace('nan', 'None'))
    key = 'wire/DSC' if kind == 'wires' else 'coco/bbox_mAP_50'
    assert actual.keys() == expected.keys()
    assert actual[key] == pytest.approx(expected[key])

    assert launch.main(['analyze_results', str(config), 'a.pkl', 'ranked', *flags]) == 0
    assert [len(list(Path('ranked', name).iterdir())) for name in ('good', 'bad')] == [1, 1]


def test_train_flushes_denormals_only_while_it_runs(monkeypatch):
    def is_flushing():
        return (torch.tensor(2e-38) / 4).item() == 0

    observed = []
    monkeypatch.setattr('mmengine.runner.Runner.train', lambda _: observed.append(is_flushing()))
    Path('child.py').write_text(WIRE_NET)
    plinspect_mm.train('child.py', work_dir='work')
    assert (observed, is_flushing()) == ([True], False)
