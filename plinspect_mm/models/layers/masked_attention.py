"""DETR's encoder layer, with attention masked by each token's keep decision (eq. 12 to 14).

Eq. 13 as printed is the identity matrix. It means G_ij = 1 if i = j, and S_j otherwise. The first
case affects only a dropped token's own output, which is discarded here, so G_ij = S_j.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def compute_masked_attention(
    query: Tensor, key: Tensor, value: Tensor, keep: Tensor, dropout: float = 0.0
) -> Tensor:
    """Compute eq. 14 explicitly, so that `keep` receives a gradient.

    Args:
        query: (B, heads, N, C), as are `key` and `value`.
        keep: (B, N), 1 for a kept token and 0 for a dropped one.
        dropout: The dropout probability of the attention weights.

    Returns:
        (B, heads, N, C).
    """
    gates = keep[:, None, :, None].to(value.dtype)
    logits = query * query.shape[-1] ** -0.5 @ key.mT
    max_kept_logit = (logits.detach() + gates.detach().mT.log()).amax(dim=-1, keepdim=True)
    # Only a dropped token can exceed that maximum. Unclamped, its gradient would overflow.
    weights = F.hardtanh(logits - max_kept_logit, -60, 1).exp().to(value.dtype)
    # Gating the values is much faster than gating the N × N weights.
    return F.dropout(weights, dropout) @ (gates * value) / (weights @ gates)


class MaskedEncoderLayer(nn.Module):
    """A transformer layer over the kept tokens, with `DetrTransformerEncoderLayer`'s state dict."""

    def __init__(
        self,
        channels: int,
        num_heads: int,
        ffn_channels: int,
        dropout: float,
        ffn_dropout: float,
        activation: nn.Module,
    ) -> None:
        super().__init__()
        self.num_heads, self.dropout = num_heads, dropout
        self.self_attn = nn.ModuleDict({'attn': nn.MultiheadAttention(channels, num_heads)})
        expansion = nn.Sequential(
            nn.Linear(channels, ffn_channels), activation, nn.Dropout(ffn_dropout)
        )
        ffn = nn.Sequential(expansion, nn.Linear(ffn_channels, channels), nn.Dropout(ffn_dropout))
        self.ffn = nn.ModuleDict({'layers': ffn})
        self.norms = nn.ModuleList(nn.LayerNorm(channels) for _ in range(2))

    def forward(self, tokens: Tensor, positions: Tensor, keep: Tensor) -> Tensor:
        """Update the kept tokens.

        Args:
            tokens: (B, N, C).
            positions: (B, N, C) positional encodings.
            keep: (B, N), 1 for a kept token and 0 for a dropped one.

        Returns:
            (B, N, C), with the dropped tokens unchanged.
        """
        updated = self.norms[0](tokens + self._apply_attention(tokens, positions, keep))
        updated = self.norms[1](updated + self.ffn['layers'](updated))
        return torch.lerp(tokens, updated.to(tokens.dtype), keep[..., None].to(tokens.dtype))

    def _apply_attention(self, tokens: Tensor, positions: Tensor, keep: Tensor) -> Tensor:
        attention = self.self_attn['attn']
        assert isinstance(attention, nn.MultiheadAttention)
        with_positions = tokens + positions
        query, key, value = (
            F.linear(source, weight, bias).unflatten(-1, (self.num_heads, -1)).transpose(1, 2)
            for source, weight, bias in zip(
                (with_positions, with_positions, tokens),
                attention.in_proj_weight.chunk(3),
                attention.in_proj_bias.chunk(3),
                strict=True,
            )
        )
        dropout = self.dropout if self.training else 0.0
        if keep.requires_grad:
            attended = compute_masked_attention(query, key, value, keep, dropout)
        else:  # the fused kernel gives the same result for every kept token
            mask = keep[:, None, None] > 0
            attended = F.scaled_dot_product_attention(query, key, value, mask, dropout)
        output = attention.out_proj(attended.transpose(1, 2).flatten(2))
        return F.dropout(output, dropout)
