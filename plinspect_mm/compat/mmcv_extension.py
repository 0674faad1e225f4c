"""A fallback for `mmcv._ext`, the compiled extension that mmcv-lite lacks.

The functions follow the extension's calling convention: they write to the output tensors passed in.
"""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

import torch
import torchvision.ops
from torch import Tensor

from plinspect_mm.compat.mmcv_ops import REPLACEMENT_OPS

_EXTENSION = 'mmcv._ext'
_AVERAGE_POOLING = 1
_GAUSSIAN = 2


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    boxes = boxes.float() + boxes.new_tensor([0, 0, offset, offset])
    return torchvision.ops.nms(boxes, scores.float(), iou_threshold)


def softnms(
    boxes: Tensor,
    scores: Tensor,
    dets: Tensor,
    *,
    iou_threshold: float,
    sigma: float,
    min_score: float,
    method: int,
    offset: int,
) -> Tensor:
    """Run Soft-NMS with hard (`method` 0), linear (1) or Gaussian (2) score decay."""
    offset_boxes = boxes + boxes.new_tensor([0, 0, offset, offset])
    remaining = torch.arange(len(boxes))
    keep_indices: list[int] = []
    while len(remaining):
        best_index = int(scores.argmax())
        box_index = int(remaining[best_index])
        dets[len(keep_indices)] = torch.cat([boxes[box_index], scores[best_index, None]])
        keep_indices.append(box_index)
        ious = torchvision.ops.box_iou(offset_boxes[box_index, None], offset_boxes[remaining])[0]
        if method == _GAUSSIAN:
            scores = scores * torch.exp(-ious.square() / sigma)
        else:
            scores = scores.where(ious < iou_threshold, scores * (1 - ious) * method)
        keep_mask = scores >= min_score
        keep_mask[best_index] = False
        remaining, scores = remaining[keep_mask], scores[keep_mask]
    return torch.tensor(keep_indices, dtype=torch.long)


def nms_match(dets: Tensor, iou_threshold: float) -> list[list[int]]:
    """Return, for each box that NMS keeps, its index followed by those that it suppresses."""
    remaining, groups = dets[:, 4].argsort(descending=True), []
    while len(remaining):
        ious = torchvision.ops.box_iou(dets[remaining[:1], :4], dets[remaining, :4])[0]
        is_suppressed = ious >= iou_threshold
        is_suppressed[0] = True
        groups.append(remaining[is_suppressed].tolist())
        remaining = remaining[~is_suppressed]
    return groups


def roi_align_forward(
    features: Tensor,
    rois: Tensor,
    output: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    *,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    if pool_mode != _AVERAGE_POOLING:
        _raise_unsupported("roi_align with pool_mode='max'")
    size_hw = (aligned_height, aligned_width)
    output.copy_(
        torchvision.ops.roi_align(
            features.float(), rois.float(), size_hw, spatial_scale, sampling_ratio, aligned
        )
    )


def roi_align_backward(
    grad_output: Tensor,
    rois: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    grad_input: Tensor,
    *,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    grad_input.copy_(
        torch.ops.torchvision._roi_align_backward(
            grad_output.float(),
            rois.float(),
            spatial_scale,
            aligned_height,
            aligned_width,
            *grad_input.shape,
            sampling_ratio,
            aligned,
        )
    )


def _compute_focal_loss(
    logits: Tensor, labels: Tensor, weight: Tensor, gamma: float, alpha: float
) -> Tensor:
    # The background label is num_classes, whose one-hot row is all zeros.
    one_hot = labels[:, None] == torch.arange(logits.shape[1], device=labels.device)
    loss = torchvision.ops.sigmoid_focal_loss(logits.float(), one_hot.float(), alpha, gamma)
    return loss * weight[labels, None] if weight.numel() else loss


def sigmoid_focal_loss_forward(
    logits: Tensor, labels: Tensor, weight: Tensor, output: Tensor, *, gamma: float, alpha: float
) -> None:
    output.copy_(_compute_focal_loss(logits, labels, weight, gamma, alpha))


def sigmoid_focal_loss_backward(
    logits: Tensor, labels: Tensor, weight: Tensor, grad: Tensor, *, gamma: float, alpha: float
) -> None:
    with torch.enable_grad():
        logits = logits.detach().requires_grad_()
        loss = _compute_focal_loss(logits, labels, weight, gamma, alpha).sum()
    grad.copy_(torch.autograd.grad(loss, logits)[0])


_EXTENSION_OPS: tuple[Callable[..., Any], ...] = (
    nms,
    softnms,
    nms_match,
    roi_align_forward,
    roi_align_backward,
    sigmoid_focal_loss_forward,
    sigmoid_focal_loss_backward,
)


def _raise_unsupported(op_name: str) -> NoReturn:
    raise NotImplementedError(
        f'The mmcv op {op_name} requires compiled mmcv: plinspect_mm has no fallback for it.'
    )


class _FallbackExtension(ModuleType):
    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        # mmcv asserts on import that every op exists, so a missing one fails only when called.
        if name.startswith('__'):
            raise AttributeError(name)
        return lambda *args, **kwargs: _raise_unsupported(name)


def is_fallback_installed() -> bool:
    """Return whether mmcv's ops come from this module instead of compiled mmcv."""
    return isinstance(sys.modules.get(_EXTENSION), _FallbackExtension)


def install_fallback_extension() -> None:
    """Provide `mmcv._ext` and replace the ops in `REPLACEMENT_OPS`, unless mmcv is compiled."""
    if importlib.util.find_spec(_EXTENSION) is not None:
        return
    extension = _FallbackExtension(_EXTENSION)
    # Without a loader, MMEngine's `mmcv_full_available` still returns False.
    extension.__spec__ = ModuleSpec(_EXTENSION, loader=None)
    vars(extension).update({op.__name__: op for op in _EXTENSION_OPS})
    sys.modules[_EXTENSION] = extension

    from mmcv import ops

    # With this flag off, mmcv uses its PyTorch deformable attention on CUDA too.
    ops.multi_scale_deform_attn.IS_CUDA_AVAILABLE = False

    # Modules such as `mmcv.ops.saconv` imported an op by name, and hold their own reference to it.
    modules = [module for name, module in sys.modules.items() if name.startswith('mmcv.')]
    for replacement in REPLACEMENT_OPS:
        upstream_op = getattr(ops, replacement.__name__)
        for module in modules:
            if vars(module).get(replacement.__name__) is upstream_op:
                setattr(module, replacement.__name__, replacement)
