import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import plinspect_mm
from plinspect_mm.cli import main
from plinspect_mm.errors import UsageError
from plinspect_mm.experiments import trials, tuning
from plinspect_mm.paths import WIRE_CHECKPOINT

CHILD = """
_base_ = 'plinspect_mm::power_line/wire-net-v2.py'
load_from = 'plinspect_mm://weights/wire-net-v2.pth'
model = dict(backbone=dict(init_cfg=None))
train_dataloader = dict(batch_size=2, dataset=dict(length=2, crop_size=64, backgrounds=[]))
train_cfg = dict(max_epochs=1)
custom_hooks = []
val_dataloader = dict(dataset=dict(data_prefix=dict(img=VAL_DIRECTORY)))
test_dataloader = dict(dataset=dict(data_prefix=dict(img='never read')))
search = dict(
    space={
        'optim_wrapper.optimizer.lr': dict(low=1e-4, high=1e-2, log=True),
        'param_scheduler.0.end': dict(low=5, high=200),
        'model.tile_size': [(1024, 608), (512, 512)],
        'optim_wrapper.paramwise_cfg': [dict(bias_decay_mult=1)],
    }
)
"""


@pytest.fixture
def config_path(load_config, scene_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / 'child.py').write_text(
        CHILD.replace('VAL_DIRECTORY', repr(str(scene_directory)))
    )
    return path


def evaluate_on_scene(config_path, checkpoint, scene_directory, metric='wire/DSC'):
    options = {'test_dataloader.dataset.data_prefix.img': str(scene_directory)}
    return plinspect_mm.test(config_path, checkpoint, cfg_options=options)[metric]


def test_trial_score_equals_training_and_testing_best_config(
    config_path, scene_directory, load_config
):
    result = plinspect_mm.tune(config_path, 'out', trials=1)
    (trial,) = result.study.trials
    learning_rate = load_config(config_path).optim_wrapper.optimizer.lr
    assert trial.params['optim_wrapper.optimizer.lr'] == learning_rate
    assert list(Path('out/trial-0').glob('*.pth')) == []

    checkpoint = plinspect_mm.train(result.best_config)
    expected = evaluate_on_scene(result.best_config, checkpoint, scene_directory)
    assert expected > 50
    assert trial.value == pytest.approx(expected)


@pytest.mark.parametrize(('rule', 'select_best'), [('greater', max), ('less', min)])
def test_study_survives_failures_resumes_is_shared_and_writes_best_config(
    config_path, monkeypatch, load_config, rule, select_best
):
    def validate(cfg, directory):
        if directory.name in ('trial-1', 'trial-2'):
            raise RuntimeError if directory.name == 'trial-1' else KeyboardInterrupt
        return {'wire/DSC': cfg.param_scheduler[0].end + cfg.optim_wrapper.optimizer.lr}

    def reject_symlink(*args, **kwargs):
        raise PermissionError('this file system has no symbolic links')

    config_path.write_text(f'{config_path.read_text()}search.update(rule={rule!r})')
    monkeypatch.setattr(tuning, 'train_and_validate', validate)
    monkeypatch.setattr(os, 'symlink', reject_symlink)
    assert main(['tune', str(config_path), '--out', 'out']) == 130
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: plinspect_mm.tune(config_path, 'out', trials=12), range(2)))
    result = plinspect_mm.tune(config_path, 'out', trials=12)
    assert str(result).startswith(('12 trials, 1 failed', '13 trials, 1 failed'))

    best_cfg = load_config(result.best_config)
    values = [trial.value for trial in result.study.trials if trial.value is not None]
    assert validate(best_cfg, Path()) == {'wire/DSC': select_best(values)}
    assert best_cfg.model.tile_size in [(1024, 608), (512, 512)]
    assert best_cfg.optim_wrapper.paramwise_cfg == dict(norm_decay_mult=0, bias_decay_mult=1)


def test_cdgfa_search_recovers_from_a_bad_threshold_with_cached_predictions(
    config_path, scene_directory, monkeypatch
):
    config_path.write_text(
        config_path.read_text()
        + 'model.update(post_processor=dict(threshold=0.9999))\n'
        + "search = dict(space={'model.post_processor.threshold': dict(low=0.2, high=0.6)})"
    )
    plinspect_mm.tune(config_path, 'out', trials=1, checkpoint=WIRE_CHECKPOINT)
    monkeypatch.delattr(trials.ScoreMapCache, '_write_predictions')
    result = plinspect_mm.tune(config_path, 'out', trials=4, checkpoint=WIRE_CHECKPOINT)
    assert str(result).startswith('4 trials, 0 failed')

    untuned = evaluate_on_scene(config_path, WIRE_CHECKPOINT, scene_directory)
    tuned = evaluate_on_scene(result.best_config, WIRE_CHECKPOINT, scene_directory)
    assert tuned > untuned + 20
    assert result.study.best_value == pytest.approx(tuned, abs=0.2)  # the cache is in float16


def test_cdgfa_search_scores_lines_as_test_does(config_path, scene_directory):
    config_path.write_text(config_path.read_text() + "\nsearch = dict(metric='wire/line_F1')")
    result = plinspect_mm.tune(config_path, 'out', trials=1, checkpoint=WIRE_CHECKPOINT)
    expected = evaluate_on_scene(config_path, WIRE_CHECKPOINT, scene_directory, 'wire/line_F1')
    assert result.study.best_value == expected > 0


def test_interrupted_prediction_cache_is_completed(config_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(OSError, match='disk is full'):

        def fail_to_save(*args, **kwargs):
            raise OSError('the disk is full')

        patch.setattr(trials.np, 'savez', fail_to_save)
        plinspect_mm.tune(config_path, 'out', trials=1, checkpoint=WIRE_CHECKPOINT)
    result = plinspect_mm.tune(config_path, 'out', trials=1, checkpoint=WIRE_CHECKPOINT)
    assert result.study.best_value > 50


def test_invalid_search_key_is_named(config_path):
    config_path.write_text(config_path.read_text().replace('optim_wrapper.', 'optim_wraper.'))
    with pytest.raises(UsageError, match='optim_wraper'):
        plinspect_mm.tune(config_path, 'out')


@pytest.fixture
def continue_released_study(tmp_path, monkeypatch):
    """Return a function that continues a study of three trials that version 0.1.0 wrote."""
    shutil.copytree(Path(__file__).with_name('released_study'), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv('PLINSPECT_DATA', raising=False)
    checkpoint = 'plinspect_mm://weights/wire-net.pth'
    return lambda: plinspect_mm.tune('search.py', 'study', trials=5, checkpoint=checkpoint)


def test_released_study_continues(continue_released_study):
    result = continue_released_study()
    assert str(result).startswith('5 trials, 0 failed')
    values = [trial.value for trial in result.study.trials]
    assert values[:3] == pytest.approx([86.61, 85.8, 86.36], abs=0.01)
    assert min(values[3:]) > 75  # from the released cache of predictions
    assert continue_released_study().study.best_value == max(values)


def test_released_study_rejects_a_changed_config(continue_released_study):
    Path('search.py').write_text(Path('search.py').read_text().replace('64', '32'))
    with pytest.raises(UsageError, match=r'other settings \(model.overlap\)'):
        continue_released_study()
