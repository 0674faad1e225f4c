"""The attention-masking mechanism (MGA-DETR paper, section 2.3): an encoder that prunes tokens.

The paper only masks dropped tokens, which saves no time. Here they are masked while the scorers
train through the mask, and otherwise removed from the sequence, with the same result.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal

import torch
from mmcv.cnn import build_activation_layer
from mmdet.models.layers.transformer import MLP
from mmdet.registry import MODELS
from mmengine import MessageHub
from torch import Tensor, nn

from plinspect_mm.models.layers.masked_attention import MaskedEncoderLayer
from plinspect_mm.models.layers.token_scoring import (
    PruningResult,
    TokenScorer,
    TokenSequence,
    break_ties,
    compute_budget,
    compute_distillation_loss,
    compute_foreground_loss,
    compute_keep_ratio_loss,
    gather_tokens,
    get_deterministic_noise,
    get_token_indices,
    scatter_tokens,
    select_top_tokens,
)

_KEEP_RATIO_LOSS_WEIGHT = 2.0  # as in DynamicViT


@MODELS.register_module()
class AMMEncoder(nn.Module):
    """A DETR encoder that drops tokens between layers. It loads a `DetrTransformerEncoder`'s state.

    Args:
        num_layers: As in `DetrTransformerEncoder`.
        layer_cfg: As in `DetrTransformerEncoder`, with LN and two FFN layers.
        supervision: What trains the scorers: the `detection` loss through a straight-through mask,
            as in DynamicViT, or the ground-truth `boxes`, as in Focus-DETR.
        prune_before: The indices of the layers before which tokens are dropped.
        keep_ratios: The fraction of an image's valid tokens that remains after each such stage.
        fine_tokens: The number of tokens that `select_fine_tokens` keeps.
        remove_tokens: If False, dropped tokens are only masked, as in the paper.
        pruning_schedule: The fractions of the training run at which pruning starts and at which
            it reaches `keep_ratios`. Until the start every token is kept, and over the same period
            the fine tokens are added. Inference always prunes fully.
        distillation_weight: The weight of a loss between the kept tokens and those of the same
            encoder without pruning, which costs a second forward pass in training.
    """

    def __init__(
        self,
        num_layers: int,
        layer_cfg: dict[str, Any],
        supervision: Literal['detection', 'boxes'] = 'detection',
        *,
        prune_before: Sequence[int] = (1, 2, 3),
        keep_ratios: Sequence[float] = (0.6, 0.4, 0.3),
        fine_tokens: int = 0,
        remove_tokens: bool = True,
        pruning_schedule: Sequence[float] | None = None,
        distillation_weight: float = 0.0,
    ) -> None:
        super().__init__()
        if supervision not in ('detection', 'boxes'):
            raise ValueError(f"supervision must be 'detection' or 'boxes', got {supervision!r}")
        _validate_stages(prune_before, keep_ratios, num_layers)
        if pruning_schedule is not None and not (
            len(pruning_schedule) == 2 and 0 <= pruning_schedule[0] < pruning_schedule[1] <= 1
        ):
            raise ValueError(
                'pruning_schedule must be (start, end) with 0 <= start < end <= 1, '
                f'got {pruning_schedule}'
            )
        self.pruning_schedule, self.distillation_weight = pruning_schedule, distillation_weight
        self.embed_dims = layer_cfg['self_attn_cfg']['embed_dims']
        self.keep_ratios = dict(zip(prune_before, keep_ratios, strict=True))
        self.fine_tokens, self.remove_tokens = fine_tokens, remove_tokens
        self.straight_through = supervision == 'detection'
        self.layers = nn.ModuleList(self._build_layer(layer_cfg) for _ in range(num_layers))
        stage_names = [*map(str, prune_before), *(['fine'] if fine_tokens else [])]
        self.scorers = nn.ModuleDict({name: TokenScorer(self.embed_dims) for name in stage_names})

    def _build_layer(self, layer_cfg: dict[str, Any]) -> nn.Module:
        attention_cfg, ffn_cfg = layer_cfg['self_attn_cfg'], layer_cfg['ffn_cfg']
        norm_type = layer_cfg.get('norm_cfg', {'type': 'LN'})['type']
        num_fcs = ffn_cfg.get('num_fcs', 2)
        if (norm_type, num_fcs) != ('LN', 2):
            raise ValueError(
                'layer_cfg must use LN and num_fcs=2, as in DETR, '
                f'got {norm_type} and num_fcs={num_fcs}'
            )
        return MaskedEncoderLayer(
            attention_cfg['embed_dims'],
            attention_cfg.get('num_heads', 8),
            ffn_cfg.get('feedforward_channels', 1024),
            attention_cfg.get('dropout', attention_cfg.get('attn_drop', 0.0)),
            ffn_cfg.get('ffn_drop', 0.0),
            build_activation_layer(ffn_cfg.get('act_cfg', {'type': 'ReLU', 'inplace': True})),
        )

    @property
    def _trains_through_mask(self) -> bool:
        return self.training and self.straight_through

    def select_fine_tokens(self, tokens: Tensor, valid: Tensor) -> tuple[Tensor, PruningResult]:
        """Prune the tokens of the fine levels, which are too many for even one attention layer.

        Args:
            tokens: (B, N, C).
            valid: (B, N), false for padding.

        Returns:
            The (B, max_keep) `keep` values for `forward` of the tokens at the result's
            `keep_indices`, and that result.
        """
        max_keep = min(self.fine_tokens, tokens.shape[1])
        # The pretrained layers have not seen these levels, so the schedule adds them gradually.
        max_keep = max(round(self._get_progress() * max_keep), 1)
        num_keep = torch.full((len(tokens),), max_keep, device=tokens.device)
        token_indices, noise = get_token_indices(valid), get_deterministic_noise(valid)
        keep, result = self._prune_tokens(
            'fine', tokens, valid.float(), token_indices, noise, num_keep, max_keep
        )
        return gather_tokens(keep, result.keep_indices), result

    def forward(
        self, tokens: Tensor, positions: Tensor, keep: Tensor, **layer_inputs: Any
    ) -> tuple[Tensor, list[PruningResult]]:
        """Encode and prune tokens.

        Args:
            tokens: (B, N, C).
            positions: (B, N, C) positional encodings.
            keep: (B, N), 1 for a valid token and 0 for padding.
            layer_inputs: Further inputs of a subclass's layers.

        Returns:
            The (B, N, C) tokens, of which a dropped one retains its last value, and the result of
            each pruning stage.
        """
        progress = self._get_progress()
        ratios = {
            index: ratio + (1 - ratio) * (1 - progress) for index, ratio in self.keep_ratios.items()
        }
        memory, results = self._encode(tokens, positions, keep, ratios, layer_inputs)
        if self.training and self.distillation_weight and results:
            with torch.no_grad():
                targets, _ = self._encode(tokens, positions, keep.detach(), {}, layer_inputs)
            loss = compute_distillation_loss(results[-1], memory, targets)
            results[-1] = results[-1]._replace(distillation_loss=loss)
        return memory, results

    def _encode(
        self,
        tokens: Tensor,
        positions: Tensor,
        keep: Tensor,
        keep_ratios: dict[int, float],
        layer_inputs: dict[str, Any],
    ) -> tuple[Tensor, list[PruningResult]]:
        memory, valid = tokens, keep > 0
        token_indices, noise = get_token_indices(valid), get_deterministic_noise(valid)
        results = []
        for layer_index, layer in enumerate(self.layers):
            if ratio := keep_ratios.get(layer_index):
                num_keep, max_keep = compute_budget(valid, ratio)
                keep, result = self._prune_tokens(
                    str(layer_index), tokens, keep, token_indices, noise, num_keep, max_keep
                )
                results.append(result)
                if self.remove_tokens and not self._trains_through_mask:
                    memory = scatter_tokens(memory, token_indices, tokens)
                    tokens, positions, keep, token_indices, noise = (
                        gather_tokens(values, result.keep_indices)
                        for values in (tokens, positions, keep, token_indices, noise)
                    )
            sequence = TokenSequence(tokens, positions, keep, token_indices, memory)
            tokens = self._run_layer(layer, sequence, **layer_inputs)
        return scatter_tokens(memory, token_indices, tokens), results

    def _run_layer(self, layer: nn.Module, sequence: TokenSequence, **_: Any) -> Tensor:
        return layer(sequence.tokens, sequence.positions, sequence.keep)

    def _get_progress(self) -> float:
        """Return 0 before `pruning_schedule` starts, and 1 after it or outside a training loop."""
        if not (self.training and self.pruning_schedule):
            return 1.0
        message_hub = MessageHub.get_current_instance()
        if not (max_iters := message_hub.get_info('max_iters')):
            return 1.0
        start, end = self.pruning_schedule
        return min(max((message_hub.get_info('iter') / max_iters - start) / (end - start), 0), 1)

    def loss(self, results: list[PruningResult], foreground_mask: Tensor) -> dict[str, Tensor]:
        """Return `loss_scorer`, the mean over the pruning stages, and any `loss_distillation`.

        Args:
            results: The pruning stages, with `token_indices` into the N tokens.
            foreground_mask: (B, N) targets, used if `supervision` is 'boxes'.
        """
        if not results:
            return {}
        stage_losses = [
            _KEEP_RATIO_LOSS_WEIGHT * compute_keep_ratio_loss(result)
            if self.straight_through
            else compute_foreground_loss(result, foreground_mask)
            for result in results
        ]
        losses = {'loss_scorer': torch.stack(stage_losses).mean()}
        if (distillation_loss := results[-1].distillation_loss) is not None:
            losses['loss_distillation'] = self.distillation_weight * distillation_loss
        return losses

    def _prune_tokens(
        self,
        stage_name: str,
        tokens: Tensor,
        keep: Tensor,
        token_indices: Tensor,
        noise: Tensor,
        num_keep: Tensor,
        max_keep: int,
    ) -> tuple[Tensor, PruningResult]:
        candidate_mask = keep > 0
        logits = self.scorers[stage_name](tokens, keep)
        if self.straight_through:
            # Gumbel-softmax over two classes is a sigmoid with logistic noise. Inference adds
            # deterministic noise of the same distribution: without it, a scorer with near-equal
            # logits would drop whole regions, unlike in training.
            scores = logits + (torch.rand_like(logits) if self.training else noise).logit(eps=1e-6)
        else:
            scores = break_ties(logits, noise)
        keep_mask, keep_indices = select_top_tokens(
            scores.detach(), candidate_mask, num_keep, max_keep
        )
        decisions = keep_mask.float()
        if self._trains_through_mask:
            probabilities = scores.sigmoid()
            decisions = decisions + (probabilities - probabilities.detach())
        result = PruningResult(token_indices, logits, candidate_mask, keep_mask, keep_indices)
        return keep * decisions, result


class DABAMMEncoder(AMMEncoder):
    """An `AMMEncoder` with the state of DAB-DETR's, which scales the positions by the content."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.query_scale = MLP(self.embed_dims, self.embed_dims, self.embed_dims, 2)

    def _run_layer(self, layer: nn.Module, sequence: TokenSequence, **_: Any) -> Tensor:
        positions = sequence.positions * self.query_scale(sequence.tokens)
        return layer(sequence.tokens, positions, sequence.keep)


def _validate_stages(
    prune_before: Sequence[int], keep_ratios: Sequence[float], num_layers: int
) -> None:
    if any(previous >= index for previous, index in pairwise([-1, *prune_before, num_layers])):
        raise ValueError(
            f'prune_before must be increasing and in [0, {num_layers - 1}], got {prune_before}'
        )
    if len(keep_ratios) != len(prune_before):
        raise ValueError(
            f'keep_ratios must have the length of prune_before={prune_before}, got {keep_ratios}'
        )
    if any(not 0 < ratio <= previous for previous, ratio in pairwise([1, *keep_ratios])):
        raise ValueError(f'keep_ratios must be non-increasing and in (0, 1], got {keep_ratios}')
