"""MGA-DETR: DETR over a feature pyramid, with an encoder that may prune tokens."""

from typing import Any, NamedTuple

import torch
from mmdet.models.detectors import BaseDetector
from mmdet.models.layers import (
    DetrTransformerDecoder,
    DetrTransformerEncoder,
    SinePositionalEncoding,
)
from mmdet.models.layers.transformer import coordinate_to_encoding
from mmdet.registry import MODELS
from mmdet.structures import OptSampleList, SampleList
from mmdet.utils import ConfigType, OptConfigType
from torch import Tensor, nn
from torch.compiler import is_exporting

from plinspect_mm.compat.batch_padding import current_batch_shapes, get_batch_shapes
from plinspect_mm.models.layers.amm_encoder import AMMEncoder
from plinspect_mm.models.layers.proposals import Proposals
from plinspect_mm.models.layers.token_scoring import PruningResult, gather_tokens
from plinspect_mm.models.layers.tokens import Tokens, flatten_levels
from plinspect_mm.models.utils.fusion import get_fused_copy
from plinspect_mm.models.utils.padding import Padding

_DETR_PROJECTION = 'neck.convs.0.conv'


class EncoderOutput(NamedTuple):
    """The decoder's input: the n tokens that remain after the last pruning stage.

    Attributes:
        tokens: All N tokens, as the neck produced them.
        token_indices: (B, n) indices into those.
        features: (B, n, C).
        positions: (B, n, C) positional encodings.
        valid: (B, n), false for padding.
        pruning_results: Each pruning stage, with `token_indices` into the N tokens.
        images_wh: (B, 2) unpadded image sizes, in pixels.
        proposals: One for each of the N tokens, in `GuidedMGADETR`.
    """

    tokens: Tokens
    token_indices: Tensor
    features: Tensor
    positions: Tensor
    valid: Tensor
    pruning_results: list[PruningResult]
    images_wh: Tensor
    proposals: Proposals | None = None


@MODELS.register_module()
class MGADETR(BaseDetector):
    """DETR over several feature levels. It takes the arguments of MMDetection's `DETR`.

    With one level and DETR's encoder, it computes the same as `DETR` from the same weights.

    Args:
        encoder: The arguments of `DetrTransformerEncoder`, or a config of `type='AMMEncoder'`.
        num_fine_levels: The number of leading neck levels that have too many tokens for full
            attention. An `AMMEncoder` selects `fine_tokens` of them; DETR's encoder ignores them.
    """

    def __init__(
        self,
        backbone: ConfigType,
        neck: ConfigType | list[ConfigType],
        encoder: ConfigType,
        decoder: ConfigType,
        bbox_head: ConfigType,
        positional_encoding: ConfigType,
        num_queries: int = 100,
        num_fine_levels: int = 0,
        train_cfg: OptConfigType = None,
        test_cfg: OptConfigType = None,
        data_preprocessor: OptConfigType = None,
        init_cfg: OptConfigType = None,
    ) -> None:
        super().__init__(data_preprocessor, init_cfg)
        self.train_cfg, self.test_cfg, self.num_fine_levels = train_cfg, test_cfg, num_fine_levels
        self.backbone = MODELS.build(backbone)
        self.neck = MODELS.build(neck)
        self.bbox_head = MODELS.build(dict(bbox_head, train_cfg=train_cfg, test_cfg=test_cfg))
        self.encoder = (
            MODELS.build(encoder) if 'type' in encoder else DetrTransformerEncoder(**encoder)
        )
        self.decoder = DetrTransformerDecoder(**decoder)
        self.query_embedding = nn.Embedding(num_queries, self.encoder.embed_dims)
        self.positional_encoding = SinePositionalEncoding(**positional_encoding)
        normalize, offset = self.positional_encoding.normalize, self.positional_encoding.offset
        if not normalize or offset:
            raise ValueError(
                'positional_encoding must have normalize=True and offset=0, as in DETR, '
                f'got normalize={normalize} and offset={offset}'
            )
        if isinstance(self.encoder, AMMEncoder) and (
            bool(self.encoder.fine_tokens) != bool(num_fine_levels)
        ):
            raise ValueError(
                'num_fine_levels and encoder.fine_tokens must be both zero or both positive, '
                f'got {num_fine_levels} and {self.encoder.fine_tokens}'
            )

    def init_weights(self) -> None:
        super().init_weights()
        for parameter in (*self.encoder.layers.parameters(), *self.decoder.parameters()):
            if parameter.ndim > 1:
                nn.init.xavier_uniform_(parameter)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        """Map DETR's input projection to the last neck layer that has the same shape."""
        source = f'{prefix}{_DETR_PROJECTION}'
        shapes = {name: weight.shape for name, weight in self.neck.named_parameters('neck')}
        projection = state_dict.get(f'{source}.weight')
        if projection is not None and shapes.get(f'{_DETR_PROJECTION}.weight') != projection.shape:
            matching_names = [name for name, shape in shapes.items() if shape == projection.shape]
            for suffix in ('weight', 'bias') if matching_names else ():
                target = prefix + matching_names[-1].removesuffix('weight') + suffix
                state_dict[target] = state_dict.pop(f'{source}.{suffix}')
        super()._load_from_state_dict(state_dict, prefix, *args)

    def extract_feat(self, batch_inputs: Tensor) -> tuple[Tensor, ...]:
        is_inference = not (self.training or torch.is_grad_enabled() or is_exporting())
        use_fused = is_inference and batch_inputs.is_cpu
        backbone = get_fused_copy(self.backbone) if use_fused else self.backbone
        return self.neck(backbone(batch_inputs))

    def encode_positions(self, normalized_xy: Tensor) -> Tensor:
        """Return the (B, n, C) sine encodings of (B, n, 2) points in [0, 1]."""
        sine = self.positional_encoding
        return coordinate_to_encoding(normalized_xy, sine.num_feats, sine.temperature, sine.scale)

    def encode(self, batch_inputs: Tensor, batch_data_samples: OptSampleList) -> EncoderOutput:
        """Run the backbone, the neck and the encoder on (B, 3, H, W) normalized images."""
        padding = Padding(*get_batch_shapes(batch_inputs, batch_data_samples))
        return self.encode_padded(batch_inputs, padding)

    def encode_padded(self, batch_inputs: Tensor, padding: Padding) -> EncoderOutput:
        """Run `encode` with explicit `padding`, since an exported graph has no data samples."""
        with current_batch_shapes.set((padding.batch_hw, padding.images_hw)):
            tokens = flatten_levels(self.extract_feat(batch_inputs), padding, self.num_fine_levels)
        images_hw = torch.as_tensor(padding.images_hw).to(tokens.centers_xy)
        return self.encode_tokens(tokens, images_hw.flip(1))

    def encode_tokens(self, tokens: Tokens, images_wh: Tensor) -> EncoderOutput:
        """Run the encoder on the neck's `tokens`, for images of the (B, 2) sizes `images_wh`."""
        indices, keep, results = self._select_input_tokens(tokens)
        features, valid = gather_tokens(tokens.features, indices), keep > 0
        normalized_xy = gather_tokens(tokens.normalized_xy, indices)
        positions = self.encode_positions(normalized_xy).to(features.dtype)
        if isinstance(self.encoder, AMMEncoder):
            features, stages = self.encoder(features, positions, keep)
            results += [
                stage._replace(token_indices=gather_tokens(indices, stage.token_indices))
                for stage in stages
            ]
            if stages:  # tokens that skipped layers are out of distribution for DETR's decoder
                keep_indices, valid = stages[-1].get_kept_tokens()
                indices, features, positions = (
                    gather_tokens(values, keep_indices) for values in (indices, features, positions)
                )
        else:
            features = self.encoder(features, positions, ~valid)
        return EncoderOutput(tokens, indices, features, positions, valid, results, images_wh)

    def _select_input_tokens(self, tokens: Tokens) -> tuple[Tensor, Tensor, list[PruningResult]]:
        """Select the best fine tokens, followed by every coarse token.

        Returns:
            Their (B, n) indices and (B, n) `keep` values, and the pruning stage if there was one.
        """
        num_fine, (batch_size, num_tokens) = tokens.num_fine, tokens.valid.shape
        indices = torch.arange(num_fine, num_tokens, device=tokens.valid.device)
        indices, keep = indices.expand(batch_size, -1), tokens.valid[:, num_fine:].float()
        if not num_fine or not isinstance(self.encoder, AMMEncoder):
            return indices, keep, []
        fine_keep, result = self.encoder.select_fine_tokens(
            tokens.features[:, :num_fine], tokens.valid[:, :num_fine]
        )
        indices = torch.cat([result.keep_indices, indices], dim=1)
        return indices, torch.cat([fine_keep, keep], dim=1), [result]

    def run_decoder(
        self, memory: EncoderOutput, query: Tensor, query_pos: Tensor, **masks: Tensor
    ) -> Tensor:
        """Return the (L, B, Q, C) hidden states of the L decoder layers, for (B, Q, C) queries."""
        return self.decoder(
            query=query,
            key=memory.features,
            value=memory.features,
            query_pos=query_pos,
            key_pos=memory.positions,
            key_padding_mask=torch.zeros_like(memory.valid, dtype=query.dtype).masked_fill(
                ~memory.valid, -torch.inf
            ),
            **masks,
        )

    def run_head(self, hidden_states: Tensor) -> tuple[Tensor, Tensor]:
        """Map (L, B, Q, C) hidden states to the outputs of `decode`, with autocast disabled."""
        # Half precision would round the coordinates of small boxes, and overflow in the matcher.
        with torch.autocast(hidden_states.device.type, enabled=False):
            return self.bbox_head(hidden_states.to(self.query_embedding.weight.dtype))

    def decode(self, memory: EncoderOutput) -> tuple[Tensor, Tensor]:
        """Run the decoder and the head.

        Returns:
            For the L decoder layers, (L, B, Q, num_classes) logits, with one more channel for a
            softmax head's background, and (L, B, Q, 4) normalized (cx, cy, w, h) boxes.
        """
        query_pos = self.query_embedding.weight.expand(len(memory.features), -1, -1)
        return self.run_head(self.run_decoder(memory, torch.zeros_like(query_pos), query_pos))

    def _forward(
        self, batch_inputs: Tensor, batch_data_samples: OptSampleList = None
    ) -> tuple[Tensor, Tensor]:
        return self.decode(self.encode(batch_inputs, batch_data_samples))

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: SampleList, rescale: bool = True
    ) -> SampleList:
        metas = [sample.metainfo for sample in batch_data_samples]
        outputs = self._forward(batch_inputs, batch_data_samples)
        pred_instances = self.bbox_head.predict_by_feat(*outputs, metas, rescale)
        return self.add_pred_to_datasample(batch_data_samples, pred_instances)

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        memory = self.encode(batch_inputs, batch_data_samples)
        return self.loss_by_memory(memory, batch_data_samples)

    def loss_by_memory(self, memory: EncoderOutput, samples: SampleList) -> dict[str, Tensor]:
        """Return the losses of the head and of the token scorers, from the encoder's output."""
        gt_instances = [sample.gt_instances for sample in samples]
        metas = [sample.metainfo for sample in samples]
        losses = self.bbox_head.loss_by_feat(*self.decode(memory), gt_instances, metas)
        if isinstance(self.encoder, AMMEncoder):
            gt_boxes = [instances.bboxes for instances in gt_instances]
            foreground_mask = memory.tokens.get_foreground_mask(gt_boxes)
            losses |= self.encoder.loss(memory.pruning_results, foreground_mask)
        return losses
