"""MMDetection's DETR variants, with AMM in their encoders.

Those detectors hard-code their encoder class. Each subclass here takes the same arguments and loads
the same weights, and its `encoder` also takes the arguments of `AMMEncoder`.
"""

from typing import Any

import torch
from mmdet.models.detectors import (
    DABDETR,
    DINO,
    ConditionalDETR,
    DeformableDETR,
    DetectionTransformer,
)
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from torch import Tensor

from plinspect_mm.compat.batch_padding import get_batch_shapes
from plinspect_mm.models.layers.amm_encoder import AMMEncoder, DABAMMEncoder
from plinspect_mm.models.layers.deformable_amm_encoder import (
    DeformableAMMEncoder,
    build_layer_inputs,
)
from plinspect_mm.models.layers.token_scoring import gather_tokens
from plinspect_mm.models.layers.tokens import flatten_levels
from plinspect_mm.models.utils.padding import Padding

_NUM_COARSE_LEVELS = 2  # the finer levels of a pyramid count only small boxes as foreground


class _AMMDetector(DetectionTransformer):
    """Replaces the encoder, and adds its losses."""

    encoder_class: type[AMMEncoder]
    encoder: Any
    encoded_levels: slice

    def _init_layers(self) -> None:
        amm_cfg = dict(self.encoder)
        encoder_type, fine_tokens = amm_cfg.pop('type', 'AMMEncoder'), amm_cfg.get('fine_tokens')
        if encoder_type not in ('AMMEncoder', AMMEncoder) or fine_tokens:
            raise ValueError(
                f'{type(self).__name__} requires an AMMEncoder without fine_tokens, '
                f'got type={encoder_type!r} and fine_tokens={fine_tokens}'
            )
        self.encoder = {'num_layers': 1, 'layer_cfg': amm_cfg['layer_cfg']}
        super()._init_layers()
        self.encoder = self.encoder_class(**amm_cfg)

    def init_weights(self) -> None:
        super().init_weights()  # overwrites every matrix in the encoder
        for scorer in self.encoder.scorers.values():
            scorer.reset_logit()

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        levels, results = self.extract_feat(batch_inputs), []
        with self.encoder.register_forward_hook(lambda *call: results.extend(call[2][1])):
            head_inputs = self.forward_transformer(levels, batch_data_samples)
        losses = self.bbox_head.loss(**head_inputs, batch_data_samples=batch_data_samples)

        levels = [level.detach() for level in levels[self.encoded_levels]]
        padding = Padding(*get_batch_shapes(batch_inputs, batch_data_samples))
        tokens = flatten_levels(levels, padding, max(len(levels) - _NUM_COARSE_LEVELS, 0))
        gt_boxes = [sample.gt_instances.bboxes for sample in batch_data_samples]
        return losses | self.encoder.loss(results, tokens.get_foreground_mask(gt_boxes))


class _DenseAttentionDetector(_AMMDetector):
    """As in `MGADETR`, the decoder attends only to the kept tokens."""

    encoded_levels = slice(-1, None)

    def forward_encoder(
        self, feat: Tensor, feat_mask: Tensor | None, feat_pos: Tensor
    ) -> dict[str, Any]:
        memory, results = self.encoder(feat, feat_pos, _get_keep_values(feat, feat_mask))
        if results:
            indices, is_kept = results[-1].get_kept_tokens()
            memory, feat_pos = gather_tokens(memory, indices), gather_tokens(feat_pos, indices)
            feat_mask = ~is_kept
        return {'memory': memory, 'memory_mask': feat_mask, 'memory_pos': feat_pos}

    def pre_decoder(self, memory: Tensor, **kept: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        decoder_inputs, head_inputs = super().pre_decoder(memory)
        return decoder_inputs | kept, head_inputs


class _DeformableAttentionDetector(_AMMDetector):
    """The decoder samples all tokens, since deformable attention needs dense feature maps."""

    encoder_class = DeformableAMMEncoder
    encoded_levels = slice(None)

    def forward_encoder(
        self, feat: Tensor, feat_mask: Tensor | None, feat_pos: Tensor, **levels: Tensor
    ) -> dict[str, Any]:
        keep = _get_keep_values(feat, feat_mask)
        memory, _ = self.encoder(feat, feat_pos, keep, **build_layer_inputs(feat_mask, **levels))
        spatial_shapes = levels['spatial_shapes']
        return {'memory': memory, 'memory_mask': feat_mask, 'spatial_shapes': spatial_shapes}


def _get_keep_values(tokens: Tensor, padding_mask: Tensor | None) -> Tensor:
    keep = torch.ones(tokens.shape[:2], device=tokens.device)
    return keep if padding_mask is None else keep * ~padding_mask


@MODELS.register_module()
class AMMConditionalDETR(_DenseAttentionDetector, ConditionalDETR):
    """`ConditionalDETR`, whose `encoder` also takes the arguments of `AMMEncoder`."""

    encoder_class = AMMEncoder


@MODELS.register_module()
class AMMDABDETR(_DenseAttentionDetector, DABDETR):
    """`DABDETR`, whose `encoder` also takes the arguments of `AMMEncoder`."""

    encoder_class = DABAMMEncoder


@MODELS.register_module()
class AMMDeformableDETR(_DeformableAttentionDetector, DeformableDETR):
    """`DeformableDETR`, whose `encoder` also takes the arguments of `AMMEncoder`."""


@MODELS.register_module()
class AMMDINO(_DeformableAttentionDetector, DINO):
    """`DINO`, whose `encoder` also takes the arguments of `AMMEncoder`."""
