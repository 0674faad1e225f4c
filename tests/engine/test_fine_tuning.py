"""`FineTuningHook` and `StartingScoreHook`, on a model whose training can be computed by hand."""

import json
import math
from itertools import count

import pytest
import torch
from mmengine import DATASETS, METRICS, MODELS, Config
from mmengine.evaluator import BaseMetric
from mmengine.hooks import Hook
from mmengine.model import BaseModel

from plinspect_mm.engine import build_runner
from plinspect_mm.engine.distillation import compute_distillation_loss

pytestmark = pytest.mark.usefixtures('fast_runner_startup')
RUN_IDS = count()


@MODELS.register_module(force=True)
class SlopeModel(BaseModel):
    """Each step of SGD at rate 1 adds 1 to `loaded` and to `new`."""

    def __init__(self):
        super().__init__()
        self.loaded, self.new = (torch.nn.Parameter(torch.zeros(1)) for _ in range(2))
        self.norm = torch.nn.BatchNorm1d(1, affine=False)

    def forward(self, inputs, mode):
        self.norm(torch.tensor([[1.0], [3.0]]))
        return {'loss': -self.loaded - self.new} if mode == 'loss' else [self.loaded.item()]


@METRICS.register_module(force=True)
class OutputMetric(BaseMetric):
    default_prefix = 'toy'

    def process(self, batch, outputs):
        self.results.extend(outputs)

    def compute_metrics(self, results):
        return {'output': results[0]}


@DATASETS.register_module(force=True)
class TwoSampleDataset(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return {'inputs': index}


class InterruptingHook(Hook):
    def before_train_epoch(self, runner):
        if runner.epoch == 1:
            raise KeyboardInterrupt


def build_fine_tuning_runner(directory, **overrides):
    torch.save({'state_dict': {'loaded': torch.tensor([10.0])}}, directory / 'start.pth')
    loader = dict(dataset=dict(type='TwoSampleDataset'), sampler=dict(type='DefaultSampler'))
    values = dict(
        model=dict(type='SlopeModel'),
        load_from=str(directory / 'start.pth'),
        work_dir=str(directory),
        train_dataloader=loader,
        train_cfg=dict(by_epoch=True, max_epochs=2, val_interval=2),
        optim_wrapper=dict(optimizer=dict(type='SGD', lr=1)),
        val_dataloader=loader,
        val_cfg={},
        val_evaluator=dict(type='OutputMetric'),
        default_hooks=dict(
            fine_tuning=dict(type='FineTuningHook', tuned_fraction=0.25),
            starting_score=dict(type='StartingScoreHook'),
        ),
        log_level='ERROR',
        experiment_name=f'fine-tuning-{next(RUN_IDS)}',
    )
    return build_runner(Config(values | overrides))


@pytest.mark.parametrize('is_interrupted', [False, True])
def test_loaded_weights_are_interpolated_and_compared(tmp_path, is_interrupted):
    runner = build_fine_tuning_runner(tmp_path)
    if is_interrupted:
        runner.register_hook(InterruptingHook())
        with pytest.raises(KeyboardInterrupt):
            runner.train()
        runner = build_fine_tuning_runner(tmp_path, resume=True, load_from=None)
    runner.train()
    state = torch.load(tmp_path / 'epoch_2.pth')['state_dict']
    assert [state[key].item() for key in ('loaded', 'new', 'norm.running_mean')] == [11, 4, 0]
    comparison = json.loads((tmp_path / 'comparison.json').read_bytes())
    assert comparison == {'toy/output': {'before': 10, 'after': 11}}


def test_training_without_a_checkpoint_is_unchanged(tmp_path):
    model = build_fine_tuning_runner(tmp_path, load_from=None).train()
    assert model.loaded.item() == 4
    assert model.norm.running_mean.item() > 0
    assert not (tmp_path / 'comparison.json').exists()


def test_distillation_covers_only_the_selected_classes_and_their_boxes():
    def make_outputs(scores, distance):
        return [torch.tensor(scores).logit().view(1, 2, 1, 1)], [torch.full((1, 4, 1, 1), distance)]

    outputs, targets = make_outputs([0.25, 0.9], 12.0), make_outputs([0.5, 0.1], 10.0)
    is_distilled = torch.tensor([[True, False]])
    divergence = 0.5 * math.log(0.5 / 0.25) + 0.5 * math.log(0.5 / 0.75)
    loss = compute_distillation_loss(outputs, targets, is_distilled)
    assert loss.item() == pytest.approx(divergence + 0.5 * 0.2)
    assert compute_distillation_loss(targets, targets, is_distilled) == 0
