"""Each module trains and predicts in each detector family, as the table in docs/modules.md says."""

import copy
import re
from pathlib import Path

import plinspect_mm.plugin  # noqa: F401

# isort: split
import pytest
import torch
from mmdet.registry import MODELS
from mmengine.optim import OptimWrapper
from torch.utils.flop_counter import FlopCounterMode

from plinspect_mm.experiments.profiling import build_untrained_model

DETR_FAMILIES = ('DETR', 'Conditional DETR', 'DAB-DETR', 'Deformable DETR', 'DINO')
FAMILIES = ('Faster R-CNN', 'RetinaNet', 'FCOS', 'YOLOX', 'RTMDet', *DETR_FAMILIES)
AMM_TYPES = {family: f'AMM{family}'.replace(' ', '').replace('-', '') for family in DETR_FAMILIES}
AMM_TYPES['DETR'] = 'MGADETR'
MODULES = ('MVGT', 'BiFPN', 'TimmBackbone', 'TiledDetector', 'AMM')
CELLS = [
    (family, module)
    for family in FAMILIES
    for module in MODULES
    if module != 'AMM' or family in DETR_FAMILIES
]
BOXES = [[8, 8, 50, 60], [40, 20, 56, 32]]


@pytest.fixture
def build_model(small_upstream_config):
    return lambda family, module=None, **encoder: build_with_module(
        small_upstream_config(family), family, module, encoder
    )


def build_with_module(cfg, family, module, encoder):
    model = cfg.model
    channels, width = model.neck.in_channels, model.neck.out_channels
    match module:
        case 'MVGT':
            model.neck = [dict(type='MVGT', in_channels=channels, view_channels=4), model.neck]
        case 'BiFPN':
            start_level, num_outs = model.neck.get('start_level', 0), model.neck.get('num_outs', 3)
            if len(channels) == 1:  # these detectors read only the last level
                model.backbone.out_indices, channels, num_outs = (2, 3), [16, 32], 2
            model.neck = dict(
                type='BiFPN',
                in_channels=channels,
                out_channels=width,
                num_outs=num_outs,
                start_level=start_level,
            )
        case 'TimmBackbone':
            out_indices = range(5 - len(channels), 5)
            model.backbone = dict(
                type='TimmBackbone', model_name='test_resnet', out_indices=list(out_indices)
            )
            in_channels = MODELS.build(model.backbone).network.feature_info.channels()
            if family in ('YOLOX', 'RTMDet'):  # their necks require doubling channels
                model.neck = dict(type='FPN', out_channels=width, num_outs=3)
            model.neck.in_channels = in_channels
        case 'TiledDetector':
            model.update(type='TiledDetector', detector_type=model.type, tile_size=(64, 64))
        case 'AMM':
            model.type = AMM_TYPES[family]
            model.encoder.update(type='AMMEncoder', prune_before=[0, 1], keep_ratios=[0.5, 0.25])
            model.encoder.update(encoder)
    torch.manual_seed(0)
    return build_untrained_model(cfg)


@pytest.mark.parametrize(('family', 'module'), CELLS)
def test_module_takes_a_step_and_predicts(build_model, box_batch, family, module):
    model = build_model(family, module).train()
    before = copy.deepcopy(model.state_dict())
    optimizer = OptimWrapper(torch.optim.SGD(model.parameters(), 1e-4))
    losses = model.train_step(box_batch([(64, 96), (64, 64)], BOXES), optimizer)
    assert losses['loss'].isfinite()
    part = {'MVGT': 'fuse', 'BiFPN': 'fusions', 'TimmBackbone': 'network', 'AMM': 'scorers'}
    assert any(
        part.get(module, 'head') in name and not weight.equal(before[name])
        for name, weight in model.named_parameters()
    )
    with torch.no_grad():
        (result,) = model.eval().test_step(box_batch([(64, 96)]))
    assert len(result.pred_instances) > 0
    assert result.pred_instances.bboxes.isfinite().all()


def test_documented_table_has_the_tested_cells():
    text = (Path(__file__).parents[2] / 'docs/modules.md').read_text('utf-8')
    table = re.search(r'^\| Family \|.*?\n\n', text, re.MULTILINE | re.DOTALL)[0]
    header, _, *rows = (re.findall(r'\| `?(.*?)`? (?=\|)', line) for line in table.split('\n'))
    cells = {(row[0], name): cell for row in rows for name, cell in zip(header, row, strict=False)}
    assert all(cells[key] == AMM_TYPES[key[0]] if 'AMM' in key else '✓' for key in CELLS)
    assert {key for key, cell in cells.items() if key[1] in MODULES and cell != '–'} == set(CELLS)


@pytest.mark.parametrize('family', DETR_FAMILIES[1:])
@torch.no_grad()
def test_amm_loads_the_upstream_weights_and_equals_it_without_pruning(
    build_model, box_batch, family
):
    upstream, model = build_model(family), build_model(family, 'AMM', keep_ratios=[1, 1])
    assert not any(scorer.logit.weight.any() for scorer in model.encoder.scorers.values())
    for weight in upstream.parameters():  # zero-initialized layers would hide differences
        weight += torch.randn_like(weight) * 0.05
    keys = model.load_state_dict(upstream.state_dict(), strict=False)
    assert not keys.unexpected_keys
    assert all(key.startswith('encoder.scorers.') for key in keys.missing_keys)
    for sizes_hw in ([(64, 96)], [(64, 128), (64, 64)]):
        actual, expected = (x.test_step(box_batch(sizes_hw))[-1] for x in (model, upstream))
        torch.testing.assert_close(actual.pred_instances.scores, expected.pred_instances.scores)


@pytest.mark.parametrize('family', DETR_FAMILIES[1:])
@torch.no_grad()
def test_amm_removes_tokens_with_the_result_of_masking_and_fewer_flops(
    build_model, box_batch, family
):
    scores, flop_counts = [], []
    for remove_tokens in (True, False):
        model = build_model(family, 'AMM', remove_tokens=remove_tokens).requires_grad_(False)
        with FlopCounterMode(display=False) as counter:
            scores.append(
                model.test_step(box_batch([(128, 128), (128, 64)]))[1].pred_instances.scores
            )
        counts = counter.get_flop_counts()
        flop_counts.append(
            sum(
                sum(counts[key].values())
                for key in counts
                if key.endswith('AMMEncoder') or key.endswith('.encoder')
            )
        )
    torch.testing.assert_close(*scores)
    assert 0 < flop_counts[0] < 0.7 * flop_counts[1]
