import plinspect_mm.plugin  # noqa: F401

# isort: split
import pytest
import torch
from mmcv.ops import MultiScaleDeformableAttention
from mmdet.registry import MODELS

from plinspect_mm.models.detectors.sparse_detr import compute_attention_map
from plinspect_mm.paths import CONFIG_DIR


@pytest.fixture
def model_cfg(load_config):
    cfg = load_config(CONFIG_DIR / 'baselines/sparse-detr_r50.py')
    cfg.merge_from_dict({'model.backbone.depth': 18, 'model.neck.in_channels': [128, 256, 512]})
    cfg.model.num_queries = 100
    torch.manual_seed(0)
    return cfg.model


@torch.no_grad()
def test_keep_ratio_1_equals_deformable_detr(model_cfg, box_batch):
    del model_cfg.keep_ratio
    deformable = MODELS.build(model_cfg.copy() | dict(type='DeformableDETR')).eval()
    deformable.init_weights()
    sparse = MODELS.build(model_cfg.copy() | dict(keep_ratio=1)).eval()
    assert not sparse.load_state_dict(deformable.state_dict(), strict=False).unexpected_keys
    expected, actual = (
        model.test_step(box_batch([(96, 128)]))[0] for model in (deformable, sparse)
    )
    torch.testing.assert_close(actual.pred_instances.scores, expected.pred_instances.scores)


@torch.no_grad()
def test_encoder_updates_keep_ratio_of_valid_tokens(model_cfg, box_batch):
    model = MODELS.build(model_cfg).eval()
    model.init_weights()
    batch = model.data_preprocessor(box_batch([(128, 128), (128, 64)]))
    inputs, _ = model.pre_transformer(model.extract_feat(batch['inputs']), batch['data_samples'])
    updated = (model.forward_encoder(**inputs)['memory'] != inputs['feat']).any(dim=-1)
    assert updated.sum(dim=1).tolist() == [round(0.3 * 340), round(0.3 * 170)]
    assert not (updated & inputs['feat_mask']).any()


def test_attention_map_interpolates_the_sampling_point():
    attention = MultiScaleDeformableAttention(8, num_heads=1, num_levels=1, num_points=1)
    torch.nn.init.zeros_(attention.sampling_offsets.bias)
    query = torch.zeros(1, 1, 8)
    box = torch.tensor([0.375, 0.25, 0.1, 0.1]).view(1, 1, 1, 4)
    weights = compute_attention_map(
        attention, query, query, torch.zeros(1, 4, 8), box, torch.tensor([[2, 2]])
    )
    assert weights[0].tolist() == pytest.approx([0.75, 0.25, 0, 0])
