"""MVGT's homographies (eq. 1 to 4), on image coordinates normalized to [-1, 1]."""

import torch
from torch import Tensor, nn

# The camera tilts left, right, up and down, then along both diagonals.
_TILTS_XY = [(0.2, 0.0), (-0.2, 0.0), (0.0, 0.2), (0.0, -0.2), (0.1, 0.1), (-0.1, 0.1)]
_MAX_TILT = 0.3
MAX_VIEWS = len(_TILTS_XY)


class Homographies(nn.Module):
    """One homography per view: a perspective tilt, and a scale that keeps the image in bounds.

    `tilts` and `squeezes` (the per-axis scales) pass through bounded functions, so that a learned
    view can neither fold nor crop the image.
    """

    def __init__(self, num_views: int, learnable: bool) -> None:
        super().__init__()
        if not 1 <= num_views <= MAX_VIEWS:
            raise ValueError(f'num_views must be in [1, {MAX_VIEWS}], got {num_views}')
        tilts = torch.tensor(_TILTS_XY[:num_views]).div(_MAX_TILT).atanh()
        self.tilts = nn.Parameter(tilts, requires_grad=learnable)
        self.squeezes = nn.Parameter(torch.full_like(tilts, 2.0), requires_grad=learnable)

    def forward(self) -> tuple[Tensor, Tensor]:
        """Return the (V, 3, 3) image-to-view matrices, and their inverses."""
        tilts = _MAX_TILT * self.tilts.float().tanh()
        axis_scales = 0.5 + 0.5 * self.squeezes.float().sigmoid()
        scales = axis_scales * (1 - tilts.abs().sum(dim=1, keepdim=True))
        return _build_matrices(scales, tilts), _build_matrices(1 / scales, -tilts / scales)


def _build_matrices(scales: Tensor, tilts: Tensor) -> Tensor:
    zero, one = torch.zeros_like(scales[:, 0]), torch.ones_like(scales[:, 0])
    entries = [scales[:, 0], zero, zero, zero, scales[:, 1], zero, *tilts.unbind(1), one]
    return torch.stack(entries, dim=1).unflatten(1, (3, 3))


def project_points(matrices: Tensor, points_xy: Tensor) -> Tensor:
    """Apply (V, 3, 3) homographies to (B, H, W, 2) points, and return (B, V, H, W, 2)."""
    # Elementwise, since autocast would run a matrix product in half precision.
    columns = matrices[:, None, None].unbind(-1)
    points_xy = points_xy[:, None]
    mapped = columns[0] * points_xy[..., :1] + columns[1] * points_xy[..., 1:] + columns[2]
    # The clamp maps a point beyond the horizon far out of bounds, instead of flipping its sign.
    return mapped[..., :2] / mapped[..., 2:].clamp(min=1e-2)
