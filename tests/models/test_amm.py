import re

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from mmengine import MessageHub

from plinspect_mm.models import AMMEncoder
from plinspect_mm.models.layers.masked_attention import compute_masked_attention
from plinspect_mm.models.layers.token_scoring import (
    PruningResult,
    TokenScorer,
    compute_foreground_loss,
    compute_keep_ratio_loss,
    get_deterministic_noise,
)


def build_encoder(random_scorers=True, **options):
    torch.manual_seed(0)
    layer_cfg = dict(
        self_attn_cfg=dict(embed_dims=16, num_heads=2), ffn_cfg=dict(feedforward_channels=32)
    )
    encoder = AMMEncoder(5, layer_cfg, **options)
    for scorer in encoder.scorers.values() if random_scorers else ():
        torch.nn.init.normal_(scorer.logit.weight)
    return encoder.eval()


def make_batch(*lengths):
    tokens, positions = torch.randn(2, len(lengths), max(lengths), 16)
    return tokens, positions, (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).float()


def get_kept_indices(result, image=0):
    return result.token_indices[image][result.keep_mask[image]].tolist()


def test_masked_attention_matches_equation_14_for_kept_tokens():
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 1, 2, 6, 4)
    keep = torch.tensor([[1.0, 0, 1, 1, 0, 1]])
    weights = (query @ key.mT / 2).exp() * torch.eye(6).maximum(keep)
    expected = weights / weights.sum(-1, keepdim=True) @ value
    actual = compute_masked_attention(query, key, value, keep)
    torch.testing.assert_close(actual[:, :, keep[0] > 0], expected[:, :, keep[0] > 0])


def test_large_logit_of_dropped_token_keeps_outputs_and_gradients_finite():
    key, value = torch.tensor([[[[1.0], [500.0]]]]), torch.tensor([[[[3.0], [7.0]]]])
    keep = torch.tensor([[1.0, 0.0]], requires_grad=True)
    actual = compute_masked_attention(torch.ones(1, 1, 2, 1), key, value, keep)
    actual.sum().backward()
    assert actual.flatten().tolist() == [3, 3]
    assert 0 < keep.grad[0, 1] < 100


@settings(max_examples=20)
@given(st.lists(st.integers(1, 60), min_size=1, max_size=3))
def test_removing_tokens_equals_masking_them(lengths):
    encoder, inputs = build_encoder(), make_batch(*lengths)
    removed, stages = encoder(*inputs)
    encoder.remove_tokens = False
    masked, masked_stages = encoder(*inputs)
    torch.testing.assert_close(removed, masked)
    for image in range(len(lengths)):
        assert get_kept_indices(stages[-1], image) == get_kept_indices(masked_stages[-1], image)


def test_training_with_the_same_noise_equals_inference(monkeypatch):
    encoder, inputs = build_encoder(), make_batch(50, 31)
    expected, _ = encoder(*inputs)
    monkeypatch.setattr(torch, 'rand_like', lambda _: get_deterministic_noise(inputs[2] > 0))
    torch.testing.assert_close(encoder.train()(*inputs)[0], expected)


def test_sequence_shrinks_at_inference_but_not_in_training():
    encoder, sizes = build_encoder(), []
    for layer in encoder.layers:
        layer.register_forward_pre_hook(lambda _, inputs: sizes.append(inputs[0].shape[1]))
    encoder(*make_batch(100))
    encoder.train()(*make_batch(100))
    assert sizes == [100, 60, 40, 30, 30] + [100] * 5


@pytest.mark.parametrize('training', [False, True])
def test_stages_are_nested_meet_per_image_budgets_and_exclude_padding(training):
    tokens, positions, keep = make_batch(100, 20)
    tokens[1, 20:] *= 50
    _, stages = build_encoder().train(training)(tokens, positions, keep)
    assert [result.keep_mask.sum(1).tolist() for result in stages] == [[60, 12], [40, 8], [30, 6]]
    first, second, third = (set(get_kept_indices(result, 1)) for result in stages)
    assert third < second < first < set(range(20))


@pytest.mark.parametrize('random_scorers', [True, False], ids=['random-scores', 'equal-scores'])
def test_encoder_output_is_invariant_to_padding(random_scorers):
    encoder = build_encoder(random_scorers)
    tokens, positions, keep = make_batch(90, 90)
    keep[0, 2::3] = 0  # padding at the right of an image is interleaved in its token sequence
    valid = keep[0] > 0
    expected, _ = encoder(tokens[:1, valid], positions[:1, valid], keep[:1, valid])
    torch.testing.assert_close(encoder(tokens, positions, keep)[0][:1, valid], expected)


@pytest.mark.parametrize(
    ('step', 'training', 'expected_counts'),
    [
        (0, True, [1, 100, 100, 100]),
        (40, True, [10, 80, 70, 65]),
        (90, True, [20, 60, 40, 30]),
        (0, False, [20, 60, 40, 30]),
    ],
)
def test_schedule_goes_from_every_token_to_the_keep_ratios(
    monkeypatch, step, training, expected_counts
):
    message_hub = MessageHub('schedule', {}, {'iter': step, 'max_iters': 100})
    monkeypatch.setattr(MessageHub, 'get_current_instance', lambda: message_hub)
    encoder = build_encoder(pruning_schedule=(0.2, 0.6), fine_tokens=20).train(training)
    tokens, positions, keep = make_batch(100)
    results = [
        encoder.select_fine_tokens(tokens, keep > 0)[1],
        *encoder(tokens, positions, keep)[1],
    ]
    assert [result.keep_mask.sum() for result in results] == expected_counts


@pytest.mark.parametrize('supervision', ['detection', 'boxes'])
def test_distillation_loss_is_the_error_of_kept_tokens_to_the_unpruned_encoder(supervision):
    encoder = build_encoder(supervision=supervision, distillation_weight=0.5).train()
    inputs = make_batch(40)
    memory, results = encoder(*inputs)
    loss = encoder.loss(results, inputs[2] > 0)['loss_distillation']
    unpruned, _ = build_encoder(keep_ratios=(1, 1, 1))(*inputs)
    expected = (memory - unpruned)[0, get_kept_indices(results[-1])].square().mean() / 2
    assert loss.requires_grad and loss > 0
    torch.testing.assert_close(loss, expected)


def test_untrained_scorer_samples_tokens_uniformly():
    _, stages = build_encoder(random_scorers=False)(*make_batch(1000))
    assert torch.tensor(get_kept_indices(stages[-1])).diff().max() <= 5


def test_select_fine_tokens_keeps_top_scores_and_excludes_padding():
    tokens, _, valid = make_batch(50, 4)
    keep, result = build_encoder(fine_tokens=10, supervision='boxes').select_fine_tokens(
        tokens, valid > 0
    )
    assert set(result.keep_indices[0].tolist()) == set(result.logits[0].topk(10).indices.tolist())
    assert result.keep_indices[1][keep[1] > 0].tolist() == [0, 1, 2, 3]


def test_scorers_learn_through_the_straight_through_mask():
    encoder = build_encoder(random_scorers=False, prune_before=[0], keep_ratios=[0.25]).train()
    optimizer = torch.optim.Adam(encoder.scorers.parameters(), 0.03)

    def run_encoder():
        tokens, positions, keep = make_batch(*[16] * 8)
        tokens[:, :4, 0], tokens[:, 4:, 0] = 4, -4
        return encoder(tokens, positions, keep)

    for _ in range(40):  # only kept tokens are updated, so this loss falls only if they are kept
        optimizer.zero_grad()
        run_encoder()[0][:, :4, 0].square().mean().backward()
        optimizer.step()
    encoder.eval()
    assert get_kept_indices(run_encoder()[1][0]) == [0, 1, 2, 3]


def test_global_feature_pools_only_unmasked_tokens():
    torch.manual_seed(0)
    scorer, tokens = TokenScorer(16), torch.randn(1, 3, 16)
    torch.nn.init.normal_(scorer.logit.weight)
    expected = scorer(tokens[:, :2], torch.ones(1, 2))
    torch.testing.assert_close(scorer(tokens, torch.tensor([[1, 1, 0]]))[:, :2], expected)
    assert not torch.allclose(scorer(tokens, torch.ones(1, 3))[:, :2], expected)


def test_scorer_losses_match_hand_computed_values():
    probabilities = torch.tensor([[0.8, 0.5, 0.2, 0.9]])
    candidate_mask, keep_mask = torch.tensor([[[1, 1, 1, 0]], [[1, 0, 0, 0]]]).bool()
    result = PruningResult(
        torch.tensor([[3, 2, 1, 0]]), probabilities.logit(), candidate_mask, keep_mask, None
    )
    assert compute_keep_ratio_loss(result) == pytest.approx((0.5 - 1 / 3) ** 2)
    expected = -torch.tensor([0.8, 0.5, 0.8]).log() @ torch.tensor([1, 0.5, 0.5])
    assert compute_foreground_loss(result, torch.tensor([[0, 0, 0, 1]]).bool()) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (
            {'prune_before': (1, 2, 5)},
            'prune_before must be increasing and in [0, 4], got (1, 2, 5)',
        ),
        ({'pruning_schedule': (0.5, 0.5)}, 'with 0 <= start < end <= 1, got (0.5, 0.5)'),
        ({'keep_ratios': (0.5,)}, 'must have the length of prune_before'),
        ({'keep_ratios': (0.5, 0.7, 0.1)}, 'must be non-increasing and in (0, 1]'),
        ({'keep_ratios': (0.5, 0.2, 0)}, 'must be non-increasing and in (0, 1]'),
    ],
)
def test_invalid_pruning_schedule_raises(options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        build_encoder(**options)
