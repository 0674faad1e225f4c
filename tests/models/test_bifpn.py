import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import avg_pool2d, interpolate

from plinspect_mm.models.necks.bifpn import BiFPN, BiFPNLayer, FusionNode


def test_fusion_node_matches_hand_computed_values():
    fusion = FusionNode(1, [3.0, -2.0, 1.0])
    maps = [torch.full((1, 1, 2, 2), value) for value in (4.0, 100.0, 8.0)]
    assert fusion(*maps).unique().item() == pytest.approx((3 * 4 + 8) / 4.0001, rel=1e-6)
    assert not FusionNode(1, [-1.0, 0.0])(*maps[:2]).any()


def test_layer_matches_equations_5_to_7():
    torch.manual_seed(0)
    layer = BiFPNLayer(3, 5, identity_level=2)
    for parameter in layer.parameters():
        torch.nn.init.uniform_(parameter, -0.2, 1)
    p3, p4, p5, p6, p7 = inputs = [torch.randn(2, 3, n, n + 1) for n in (23, 12, 6, 3, 2)]

    def apply_node(fusion, *maps):
        weights = fusion.weights.clamp(min=0)
        maps = [interpolate(feature, maps[0].shape[2:]) for feature in maps]
        total = sum(weight * feature for weight, feature in zip(weights, maps, strict=True))
        return fusion.apply_conv(total / (weights.sum() + 1e-4))

    def downsample(feature):
        return avg_pool2d(feature, 3, 2, 1, count_include_pad=False)

    p6_td = apply_node(layer.top_down[3], p6, p7)
    p5_td = apply_node(layer.top_down[2], p5, p6_td)  # eq. 6
    p4_td = apply_node(layer.top_down[1], p4, p5_td)
    p3_out = apply_node(layer.top_down[0], p3, p4_td)
    p4_out = apply_node(layer.bottom_up[0], p4, p4_td, downsample(p3_out))
    p5_out = apply_node(layer.bottom_up[1], p5, p5_td, downsample(p4_out))  # eq. 7
    p6_out = apply_node(layer.bottom_up[2], p6, p6_td, downsample(p5_out))
    p7_out = apply_node(layer.bottom_up[3], p7, downsample(p6_out))
    expected = [p3_out, p4_out, p5_out, p6_out, p7_out]
    torch.testing.assert_close(layer(inputs), expected, atol=1e-4, rtol=1e-4)


@settings(max_examples=25)
@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 3))
def test_three_inputs_of_any_size_give_p3_to_p7(height, width, repeats):
    sizes = [(math.ceil(height / 2**level), math.ceil(width / 2**level)) for level in range(3, 8)]
    neck = BiFPN([2, 3, 5], 4, num_repeats=repeats)
    outputs = neck.eval()(
        [torch.randn(1, n, *size) for n, size in zip([2, 3, 5], sizes, strict=False)]
    )
    assert [level.shape for level in outputs] == [(1, 4, *size) for size in sizes]
    assert len(neck.fusions) == repeats


def test_coarsest_input_passes_through_at_initialization():
    torch.manual_seed(0)
    neck = BiFPN([8, 8, 8], 16)
    features = [torch.randn(1, 8, size, size) for size in (32, 16, 8)]
    projected = neck.lateral_convs[2](features[2])
    assert (neck(features)[2] - projected).norm() < 0.1 * projected.norm()


def test_bifpn_outputs_depend_on_all_inputs():
    features = [torch.randn(1, 2, size, size, requires_grad=True) for size in (16, 8, 4)]
    for output in BiFPN([2, 2, 2], 4)(features):
        gradients = torch.autograd.grad(output[:, 0].sum(), features, retain_graph=True)
        assert all(gradient.any() for gradient in gradients)


def test_start_level_skips_inputs_and_excess_inputs_raise():
    features = [torch.randn(1, 2, size, size) for size in (16, 8, 4)]
    assert BiFPN([2, 2, 2], 4, 2, start_level=1)(features)[0].shape == (1, 4, 8, 8)
    with pytest.raises(ValueError, match='1 to num_outs=2 levels, got 3'):
        BiFPN([2, 2, 2], 4, 2)


def test_default_state_dict_has_the_keys_of_stored_checkpoints():
    norm = ['weight', 'bias', 'running_mean', 'running_var', 'num_batches_tracked']
    node = ['weights', 'depthwise.weight', 'depthwise.bias', 'pointwise.weight']
    assert list(BiFPN([2, 3], 4, num_outs=2, num_repeats=1).state_dict()) == [
        *(f'lateral_convs.{index}.{name}' for index in (0, 1) for name in ('weight', 'bias')),
        *(f'lateral_norms.0.{name}' for name in norm),
        *(f'fusions.0.{path}.0.{name}' for path in ('top_down', 'bottom_up') for name in node),
    ]


@pytest.mark.parametrize(
    ('options', 'expected'),
    [
        ({}, 2 + 2 / (1 + math.exp(-2))),
        ({'act_cfg': dict(type='Tanh')}, 2 + math.tanh(2)),
        ({'act_cfg': None}, 4),
    ],
)
def test_act_cfg_sets_the_activation_of_every_node(options, expected):
    neck = BiFPN([1, 1], 1, num_outs=3, **options)
    nodes = [module for module in neck.modules() if isinstance(module, FusionNode)]
    assert len(nodes) == 8
    for node in nodes:
        nn.init.ones_(node.depthwise.weight)
        nn.init.zeros_(node.depthwise.bias)
        nn.init.ones_(node.pointwise.weight)
        assert node.apply_conv(torch.full((1, 1, 1, 1), 2.0)).item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ('norm_cfg', 'is_batch_dependent'),
    [(dict(type='BN'), True), (dict(type='GN', num_groups=2), False), (None, False)],
)
def test_norm_cfg_sets_the_lateral_normalization(norm_cfg, is_batch_dependent):
    torch.manual_seed(0)
    neck = BiFPN([2, 2, 2], 4, norm_cfg=norm_cfg).train()
    features = [torch.randn(2, 2, size, size) for size in (16, 8, 4)]
    single, batched = neck([level[:1] for level in features])[0], neck(features)[0][:1]
    assert torch.allclose(single, batched, atol=1e-5) != is_batch_dependent
    assert len(neck.lateral_norms) == (2 if norm_cfg else 0)
