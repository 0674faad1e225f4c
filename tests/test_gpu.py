"""Code paths that need a GPU. tests/compat/test_ops.py has those of the ops."""

import plinspect_mm.plugin  # noqa: F401

# isort: split
import pytest
import torch
from mmdet.apis import inference_detector, init_detector
from mmdet.registry import DATASETS
from mmengine.dataset import pseudo_collate
from mmengine.optim import build_optim_wrapper

from plinspect_mm.experiments.profiling import build_untrained_model
from plinspect_mm.paths import CONFIG_DIR, WIRE_CHECKPOINT, WIRE_CONFIG

pytestmark = pytest.mark.gpu


def test_batched_half_precision_tiles_match_cpu(scene):
    cpu, gpu = (
        inference_detector(
            init_detector(str(WIRE_CONFIG), str(WIRE_CHECKPOINT), device=d), scene[0]
        )
        for d in ('cpu', 'cuda')
    )
    assert len(gpu.pred_lines) == len(cpu.pred_lines) == 5
    masks = cpu.pred_wire_map.mask, gpu.pred_wire_map.mask
    assert (masks[0] & masks[1]).sum() / (masks[0] | masks[1]).sum() > 0.99


@pytest.mark.parametrize(
    'name',
    [
        'mga_detr/mga-detr_r50',
        'mga_detr/mga-detr-guided_r50',
        'baselines/sparse-detr_r50',
        'fittings/insulator-net',
        'power_line/wire-net',
        'power_line/wire-net-v2',
        'power_line/mask-rcnn_r50',
    ],
)
def test_amp_trains_and_half_precision_predicts(load_config, name):
    cfg = load_config(CONFIG_DIR / f'{name}.py')
    torch.manual_seed(0)
    model = build_untrained_model(cfg).train()
    # The settings of `--amp`, with a loss scale at which the first steps are not skipped.
    amp = dict(cfg.optim_wrapper, type='AmpOptimWrapper', loss_scale=1.0)
    optimizer = build_optim_wrapper(model, amp)
    initial_parameters = [parameter.clone() for parameter in model.parameters()]
    dataset = DATASETS.build(cfg.train_dataloader.dataset)
    for index in range(3):
        losses = model.train_step(pseudo_collate([dataset[0], dataset[index]]), optimizer)
        assert losses['loss'].isfinite()
    assert not all(map(torch.equal, initial_parameters, model.parameters(), strict=True))

    batch = pseudo_collate([DATASETS.build(cfg.test_dataloader.dataset)[0]])
    with torch.no_grad(), torch.autocast('cuda'):
        (result,) = model.eval().test_step(batch)
    assert result.pred_instances.bboxes.isfinite().all()
