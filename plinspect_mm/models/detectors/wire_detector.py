"""The dense wire network as an MMDetection detector."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmdet.models.detectors import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmdet.utils import ConfigType, OptConfigType
from mmengine.structures import InstanceData, PixelData
from torch import Tensor

from plinspect_mm.errors import UsageError
from plinspect_mm.models.losses import compute_dice_loss

# The Dice loss has almost no gradient on a crop with only false positives; cross-entropy does.
_CROSS_ENTROPY_WEIGHT = 4


@MODELS.register_module()
class WireDetector(BaseDetector):
    """Predict `pred_wire_map.scores`, the (1, H, W) probability that a pixel is wire.

    The training target is `gt_sem_seg`, the fraction of each pixel that wires cover.

    Args:
        backbone: Config of a backbone with five levels, at strides 2 to 32.
        decode_head: Config of a module that maps those levels to (B, 1, H, W) logits.
        line_head: Config of a `LineStripHead`, which rescores the lines of a `TiledDetector`.
    """

    def __init__(
        self,
        backbone: ConfigType,
        decode_head: ConfigType,
        data_preprocessor: OptConfigType = None,
        init_cfg: OptConfigType = None,
        line_head: OptConfigType = None,
    ) -> None:
        super().__init__(data_preprocessor, init_cfg)
        self.backbone = MODELS.build(backbone)
        self.decode_head = MODELS.build(decode_head)
        self.line_head = MODELS.build(line_head) if line_head else None
        self.to(memory_format=torch.channels_last)

    def extract_feat(self, batch_inputs: Tensor) -> Sequence[Tensor]:
        return self.backbone(batch_inputs)

    def _forward(
        self, batch_inputs: Tensor, batch_data_samples: SampleList | None = None
    ) -> Tensor:
        return self.decode_head(self.extract_feat(batch_inputs))

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        targets = torch.stack([sample.gt_sem_seg.sem_seg for sample in batch_data_samples]).float()
        logits = self._forward(batch_inputs)[..., : targets.shape[2], : targets.shape[3]]
        losses = {
            'loss_ce': _CROSS_ENTROPY_WEIGHT * F.binary_cross_entropy_with_logits(logits, targets),
            'loss_dice': compute_dice_loss(logits, targets),
        }
        if self.line_head:
            if 'gt_lines' not in batch_data_samples[0]:
                raise UsageError(
                    'line_head trains on a WireCropDataset with lines_per_crop above 0. '
                    'For another dataset, set model.line_head=None'
                )
            lines = InstanceData.cat([sample.gt_lines for sample in batch_data_samples])
            losses['loss_line'] = self.line_head.loss(lines.strips, lines.labels)
        return losses

    def predict(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> SampleList:
        batch_scores = self._forward(batch_inputs).float().sigmoid()
        for sample, padded in zip(batch_data_samples, batch_scores, strict=True):
            height, width = sample.img_shape
            scores = padded[:, :height, :width]
            if (height, width) != tuple(sample.ori_shape):
                scores = F.interpolate(scores[None], sample.ori_shape, mode='bilinear')[0]
            sample.pred_wire_map = PixelData(scores=scores)
        return batch_data_samples
