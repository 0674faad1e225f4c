"""Interrupted training through `build_runner`, with a config that names MMEngine's classes."""

from itertools import count
from pathlib import Path

import pytest
import torch
from mmengine import DATASETS, METRICS, MODELS, Config
from mmengine.evaluator import BaseMetric
from mmengine.fileio import LocalBackend
from mmengine.model import BaseModel

from plinspect_mm.engine import build_runner
from plinspect_mm.experiments.runs import train_or_resume

pytestmark = pytest.mark.usefixtures('fast_runner_startup')
RUN_IDS = count()


@MODELS.register_module(force=True)
class OneWeightModel(BaseModel):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))

    def forward(self, inputs, mode):
        return {'loss': self.weight.square()} if mode == 'loss' else [self.weight.item()]


@METRICS.register_module(force=True)
class WeightMetric(BaseMetric):
    """`accuracy` is constant, and `loss` falls as the model trains."""

    default_prefix = 'toy'

    def process(self, batch, outputs):
        self.results.extend(outputs)

    def compute_metrics(self, results):
        return {'accuracy': 1.0, 'loss': abs(results[0])}


@DATASETS.register_module(force=True)
class CountingDataset(torch.utils.data.Dataset):
    load_count = 0

    def __len__(self):
        return 2

    def __getitem__(self, index):
        self.load_count += 1
        return {'inputs': index}


class SimulatedKill(BaseException):
    pass


def make_loader(sampler='DefaultSampler'):
    return dict(dataset=dict(type='CountingDataset'), sampler=dict(type=sampler))


def make_config(directory, train_cfg, checkpoint, **values):
    defaults = dict(
        model=dict(type='OneWeightModel'),
        work_dir=str(directory),
        train_dataloader=make_loader('InfiniteSampler'),
        train_cfg=train_cfg,
        optim_wrapper=dict(optimizer=dict(type='SGD', lr=0.1, momentum=0.1)),
        default_hooks=dict(checkpoint=dict(checkpoint, type='CheckpointHook', max_keep_ckpts=1)),
        resume=True,
        log_level='ERROR',
        experiment_name=f'resuming-{next(RUN_IDS)}',
    )
    return Config(defaults | values)


def make_plateau_config(directory, by_epoch=True, save_best='toy/accuracy'):
    epoch_loop = dict(by_epoch=True, max_epochs=4)
    iter_loop = dict(type='IterBasedTrainLoop', max_iters=8, val_interval=2)
    return make_config(
        directory,
        epoch_loop if by_epoch else iter_loop,
        dict(by_epoch=by_epoch, interval=1 if by_epoch else 2, save_best=save_best),
        train_dataloader=make_loader('DefaultSampler' if by_epoch else 'InfiniteSampler'),
        val_dataloader=make_loader(),
        val_cfg={},
        val_evaluator=dict(type='WeightMetric'),
        param_scheduler=[
            dict(type='CosineAnnealingLR', T_max=5),
            dict(type='ReduceOnPlateauLR', monitor='toy/accuracy', rule='greater', patience=0),
        ][0 if by_epoch else 1 :],
        log_processor=dict(by_epoch=by_epoch),
    )


def train_config(cfg):
    runner = build_runner(cfg)
    runner.train()
    return runner


def train_iterations(directory, iteration_count):
    train_cfg = dict(by_epoch=False, max_iters=iteration_count)
    return train_config(make_config(directory, train_cfg, dict(by_epoch=False, interval=50)))


def kill_during_save(save_index, function):
    save_indices, put = count(), LocalBackend.put

    def put_or_die(backend, content, path):
        if next(save_indices) == save_index:
            Path(path).write_bytes(content[:100])
            raise SimulatedKill
        put(backend, content, path)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SimulatedKill):
        patch.setattr(LocalBackend, 'put', put_or_die)
        function()


@pytest.mark.parametrize('by_epoch', [True, False])
@pytest.mark.parametrize('save_index', range(6))
def test_run_killed_during_a_save_matches_an_uninterrupted_run(tmp_path, save_index, by_epoch):
    def train_in(name):
        return train_config(make_plateau_config(tmp_path / name, by_epoch)).model.weight.item()

    kill_during_save(save_index, lambda: train_in('killed'))
    checkpoints = [torch.load(path) for path in (tmp_path / 'killed').glob('*.pth')]
    assert bool(checkpoints) == (save_index > 0)
    assert train_in('killed') == pytest.approx(train_in('uninterrupted'), rel=1e-6)


def test_resumed_comparison_keeps_the_learning_rate_reduction(tmp_path):
    def train_in(name):
        cfg = make_plateau_config(tmp_path, save_best=None)
        cfg.resume = False
        return torch.load(train_or_resume(cfg, tmp_path / name, 0, 'none'))['state_dict']

    kill_during_save(2, lambda: train_in('killed'))  # the checkpoint precedes the first reduction
    torch.testing.assert_close(train_in('killed'), train_in('uninterrupted'))


@pytest.mark.parametrize('save_best', ['toy/loss', ['toy/accuracy', 'toy/loss']])
def test_best_checkpoint_is_deleted_only_after_its_successor_is_saved(tmp_path, save_best):
    def list_checkpoints():
        return sorted(path.stem for path in tmp_path.glob('*loss*.pth'))

    def train_once():
        train_config(make_plateau_config(tmp_path, save_best=save_best))

    # Each epoch saves itself, each improved metric, and itself again.
    kill_during_save(4 if isinstance(save_best, str) else 5, train_once)
    assert list_checkpoints() == ['best_toy_loss_epoch_1']
    train_once()
    assert list_checkpoints() == ['best_toy_loss_epoch_4']
    assert [path.name for path in tmp_path.glob('epoch_*')] == ['epoch_4.pth']
    assert (tmp_path / 'best_toy_accuracy_epoch_1.pth').exists() == isinstance(save_best, list)


def test_resume_loads_no_earlier_batch(tmp_path):
    train_iterations(tmp_path, 50)
    assert train_iterations(tmp_path, 53).train_dataloader.dataset.load_count == 3
    assert torch.load(tmp_path / 'iter_53.pth')['meta']['iter'] == 53


def test_resume_does_not_execute_a_stored_config(tmp_path):
    train_iterations(tmp_path, 1)
    checkpoint = torch.load(tmp_path / 'iter_1.pth')
    checkpoint['meta']['config'] = f'open({str(tmp_path / "created")!r}, "w").close()'
    torch.save(checkpoint, tmp_path / 'iter_1.pth')
    assert train_iterations(tmp_path, 2).train_dataloader.dataset.load_count == 1
    assert not (tmp_path / 'created').exists()


def test_dumped_config_names_the_added_classes_and_builds_the_same_runner(tmp_path):
    runner = build_runner(make_plateau_config(tmp_path, by_epoch=False))
    dumped = Config.fromfile(next(tmp_path.glob('*.py')))
    assert dumped.train_cfg.type == 'FastResumeTrainLoop'
    assert {name: hook.type for name, hook in dumped.default_hooks.items()} == {
        'checkpoint': 'AtomicCheckpointHook',
        'checkpoint_match': 'CheckpointMatchHook',
        'validate_on_resume': 'ValidateOnResumeHook',
    }
    assert dumped.custom_imports.imports == ['plinspect_mm.plugin']
    dumped.experiment_name = f'resuming-{next(RUN_IDS)}'
    assert list(map(type, build_runner(dumped).hooks)) == list(map(type, runner.hooks))
