"""A classifier of whole lines, which rejects road markings, curbs and poles."""

import numpy as np
import torch
from mmcv.cnn import ConvModule
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from plinspect_mm.geometry.line_strips import END_COLUMNS, STRIP_SIZE

_ROW_STRIDE, _COLUMN_STRIDE = 16, 8


@MODELS.register_module()
class LineStripHead(nn.Module):
    """Predicts whether each strip from `extract_strip` follows a wire.

    It reads pixels instead of the backbone's features, since a line can span many tiles.
    """

    def __init__(self) -> None:
        super().__init__()
        norm_cfg = dict(type='BN')
        self.layers = nn.Sequential(
            ConvModule(3, 16, (3, 2), (1, 2), (1, 0), norm_cfg=norm_cfg),
            ConvModule(16, 32, 3, 2, 1, norm_cfg=norm_cfg),
            ConvModule(32, 48, 3, 2, 1, norm_cfg=norm_cfg),
            ConvModule(48, 64, 3, (2, 1), 1, norm_cfg=norm_cfg),
            ConvModule(64, 64, 3, (2, 1), 1, norm_cfg=norm_cfg),
            ConvModule(64, 96, (STRIP_SIZE // _ROW_STRIDE, 1), norm_cfg=norm_cfg),
        )
        self.classifier = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * 96, 1))

    def forward(self, strips: Tensor) -> Tensor:
        """Return the (N,) logits of (N, 96, 96, 3) uint8 BGR strips."""
        columns = self.layers((strips.permute(0, 3, 1, 2).float() - 115) / 58).squeeze(2)
        end = END_COLUMNS // _COLUMN_STRIDE + 1
        ends = torch.cat([columns[..., :end], columns[..., -end:]], 2)
        return self.classifier(torch.cat([columns[..., end:-end].mean(2), ends.mean(2)], 1))[:, 0]

    def loss(self, strips: Tensor, labels: Tensor) -> Tensor:
        """Return the mean cross-entropy, in which a label of -1 has no weight."""
        logits = self(strips).float()
        return F.binary_cross_entropy_with_logits(logits, labels.clamp(min=0).float(), labels >= 0)

    @torch.no_grad()
    def predict(self, strips: np.ndarray) -> np.ndarray:
        """Return the (N,) probabilities of (N, 96, 96, 3) strips."""
        device = next(self.parameters()).device
        return self(torch.from_numpy(strips).to(device)).float().sigmoid().cpu().numpy()
