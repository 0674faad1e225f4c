"""Token pruning in Deformable DETR's encoder, for AMM and for Sparse DETR.

Deformable attention samples a dense feature map, so a dropped token stays in the map as a value.
Only the kept tokens are queries, which saves the sampling and the FFN of all others.
"""

import copy
from typing import Any

import torch
from mmdet.models.layers import (
    DeformableDetrTransformerEncoder,
    DeformableDetrTransformerEncoderLayer,
)
from torch import Tensor, nn

from plinspect_mm.models.layers.amm_encoder import AMMEncoder
from plinspect_mm.models.layers.token_scoring import TokenSequence, gather_tokens, scatter_tokens


def build_layer_inputs(
    padding_mask: Tensor | None,
    spatial_shapes: Tensor,
    level_start_index: Tensor,
    valid_ratios: Tensor,
) -> dict[str, Any]:
    """Return the keyword arguments of `run_deformable_layer`, from `pre_transformer`'s results."""
    reference_points = DeformableDetrTransformerEncoder.get_encoder_reference_points(
        spatial_shapes, valid_ratios, valid_ratios.device
    )
    return {
        'reference_points': reference_points,
        'key_padding_mask': padding_mask,
        'spatial_shapes': spatial_shapes,
        'level_start_index': level_start_index,
    }


def run_deformable_layer(
    layer: Any, sequence: TokenSequence, reference_points: Tensor, **attention_inputs: Any
) -> Tensor:
    """Return the (B, n, C) tokens of `sequence`, of which `layer` updates the kept ones.

    Args:
        layer: A `DeformableDetrTransformerEncoderLayer`.
        reference_points: (B, N, num_levels, 2), of all tokens.
    """
    tokens, positions, keep, token_indices, memory = sequence
    updated = layer.self_attn(
        tokens,
        value=scatter_tokens(memory, token_indices, tokens),
        query_pos=positions,
        reference_points=gather_tokens(reference_points, token_indices),
        **attention_inputs,
    )
    updated = layer.norms[1](layer.ffn(layer.norms[0](updated)))
    return torch.lerp(tokens, updated.to(tokens.dtype), keep[..., None].to(tokens.dtype))


class DeformableAMMEncoder(AMMEncoder):
    """An `AMMEncoder` with the state of Deformable DETR's. `forward` takes `build_layer_inputs`."""

    def _build_layer(self, layer_cfg: dict[str, Any]) -> nn.Module:
        return DeformableDetrTransformerEncoderLayer(**copy.deepcopy(layer_cfg))

    def _run_layer(self, layer: nn.Module, sequence: TokenSequence, **layer_inputs: Any) -> Tensor:
        return run_deformable_layer(layer, sequence, **layer_inputs)
