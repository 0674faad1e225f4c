"""Sparse DETR (Roh et al., ICLR 2022), a baseline of the MGA-DETR paper that MMDetection lacks.

Its encoder updates only the highest-scoring tokens. The scorer, here AMM's, learns to predict the
decoder's cross-attention map, and an auxiliary detection head supervises each encoder layer.
"""

import copy
from contextlib import ExitStack
from typing import Any

import torch
from mmcv.ops.multi_scale_deform_attn import multi_scale_deformable_attn_pytorch
from mmdet.models.detectors import DeformableDETR
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from torch import Tensor
from torch.nn import functional as F

from plinspect_mm.models.layers.deformable_amm_encoder import (
    build_layer_inputs,
    run_deformable_layer,
)
from plinspect_mm.models.layers.token_scoring import (
    TokenScorer,
    TokenSequence,
    break_ties,
    compute_budget,
    gather_tokens,
    get_deterministic_noise,
    scatter_tokens,
    select_top_tokens,
)

_SCORER_LOSS_WEIGHT = 2.0


@MODELS.register_module()
class SparseDETR(DeformableDETR):
    """A two-stage `DeformableDETR` with box refinement, whose encoder updates only some tokens.

    Args:
        keep_ratio: The fraction of each image's valid tokens that the encoder updates.
    """

    def __init__(self, *args: Any, keep_ratio: float = 0.3, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not (self.as_two_stage and self.with_box_refine):
            raise ValueError('SparseDETR requires as_two_stage=True and with_box_refine=True')
        if not 0 < keep_ratio <= 1:
            raise ValueError(f'keep_ratio must be in (0, 1], got {keep_ratio}')
        self.keep_ratio = keep_ratio
        self.scorer = TokenScorer(self.embed_dims)

    def _init_layers(self) -> None:
        super()._init_layers()
        self.encoder_cls = copy.deepcopy(self.bbox_head.cls_branches[0])
        self.encoder_reg = copy.deepcopy(self.bbox_head.reg_branches[0])

    def init_weights(self) -> None:
        super().init_weights()
        self.encoder_cls.load_state_dict(self.bbox_head.cls_branches[0].state_dict())
        self.encoder_reg.load_state_dict(self.bbox_head.reg_branches[0].state_dict())

    def _select_tokens(self, scores: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mask and the indices of the top `keep_ratio` of the (B, N) `scores`."""
        scores = break_ties(scores, get_deterministic_noise(valid))
        return select_top_tokens(scores, valid, *compute_budget(valid, self.keep_ratio))

    def forward_encoder(
        self,
        feat: Tensor,
        feat_mask: Tensor | None,
        feat_pos: Tensor,
        trace: dict[str, Any] | None = None,
        **levels: Tensor,
    ) -> dict[str, Any]:
        """Encode (B, N, C) `feat`, and store the intermediates for `loss` in `trace` if given."""
        valid = torch.ones_like(feat[..., 0], dtype=torch.bool) if feat_mask is None else ~feat_mask
        logits = self.scorer(feat, valid)
        keep_mask, token_indices = self._select_tokens(logits.detach(), valid)
        tokens, positions, keep_mask = (
            gather_tokens(values, token_indices) for values in (feat, feat_pos, keep_mask)
        )
        layer_inputs = build_layer_inputs(feat_mask, **levels)
        states = []
        for layer in self.encoder.layers:
            sequence = TokenSequence(tokens, positions, keep_mask, token_indices, feat)
            states.append(tokens := run_deformable_layer(layer, sequence, **layer_inputs))
        feat = scatter_tokens(feat, token_indices, tokens)
        if trace is not None:
            trace.update(
                logits=logits,
                valid=valid,
                token_indices=token_indices,
                keep_mask=keep_mask,
                states=states,
            )
        return dict(memory=feat, memory_mask=feat_mask, spatial_shapes=levels['spatial_shapes'])

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        features = self.extract_feat(batch_inputs)
        encoder_inputs, decoder_inputs = self.pre_transformer(features, batch_data_samples)
        trace: dict[str, Any] = {}
        encoded = self.forward_encoder(**encoder_inputs, trace=trace)
        queries, head_inputs = self.pre_decoder(**encoded)

        attention_maps: list[Tensor] = []

        def record_attention(module: Any, _: Any, inputs: dict[str, Any]) -> None:
            attention_maps.append(compute_attention_map(module, **inputs))

        with ExitStack() as hooks:
            for layer in self.decoder.layers:
                hooks.enter_context(
                    layer.cross_attn.register_forward_pre_hook(record_attention, with_kwargs=True)
                )
            head_inputs |= self.forward_decoder(**decoder_inputs, **queries)

        losses = self.bbox_head.loss(**head_inputs, batch_data_samples=batch_data_samples)
        valid = trace['valid']
        targets, _ = self._select_tokens(torch.stack(attention_maps).sum(dim=0), valid)
        losses['loss_scorer'] = _SCORER_LOSS_WEIGHT * F.binary_cross_entropy_with_logits(
            trace['logits'][valid], targets[valid].float()
        )
        with torch.no_grad():
            _, anchors = self.gen_encoder_output_proposals(**encoded)
        return losses | self._compute_encoder_losses(trace, anchors, batch_data_samples)

    def _compute_encoder_losses(
        self, trace: dict[str, Any], anchors: Tensor, samples: SampleList
    ) -> dict[str, Tensor]:
        # The two-stage head already supervises the last layer.
        states = torch.stack(trace['states'][:-1])
        logits = self.encoder_cls(states).masked_fill(~trace['keep_mask'][..., None], -30)
        boxes = (
            self.encoder_reg(states) + gather_tokens(anchors, trace['token_indices'])
        ).sigmoid()
        gt_instances = [sample.gt_instances for sample in samples]
        metas = [sample.metainfo for sample in samples]
        losses = self.bbox_head.loss_by_feat(logits, boxes, None, None, gt_instances, metas)
        return {f'encoder.{name}': loss for name, loss in losses.items()}


@torch.no_grad()
def compute_attention_map(
    module: Any,
    query: Tensor,
    query_pos: Tensor,
    value: Tensor,
    reference_points: Tensor,
    spatial_shapes: Tensor,
    **_: Any,
) -> Tensor:
    """Compute the total attention weight of each token in a `MultiScaleDeformableAttention` call.

    Args:
        module: The attention module. The other arguments are those of its `forward`.
        reference_points: (B, Q, num_levels, 4) boxes.

    Returns:
        (B, N) weights, summed over queries, heads and sampling points.
    """
    query = query + query_pos
    shape = (*query.shape[:2], module.num_heads, module.num_levels, module.num_points)
    offsets = module.sampling_offsets(query).view(*shape, 2).float() / module.num_points
    weights = module.attention_weights(query).view(*shape[:3], -1).float().softmax(-1).view(shape)
    boxes = reference_points[:, :, None, :, None].detach()
    locations = boxes[..., :2] + offsets * boxes[..., 2:] / 2
    # The output is linear in the values, so its gradient is each token's total weight.
    with torch.enable_grad():
        ones = weights.new_ones(*value.shape[:2], module.num_heads, 1, requires_grad=True)
        output = multi_scale_deformable_attn_pytorch(ones, spatial_shapes, locations, weights)
        return torch.autograd.grad(output.sum(), ones)[0].sum(dim=(2, 3))
