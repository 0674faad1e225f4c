"""Keep a dense detector's outputs for unannotated classes near those of a teacher."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.structures import SampleList
from torch import Tensor

type HeadOutputs = tuple[Sequence[Tensor], Sequence[Tensor]]  # class logits, and box distances

_MIN_OBJECT_SCORE = 0.2


def compute_distilled_losses(
    student: Any, teacher: Any, weight: float, inputs: Tensor, samples: SampleList
) -> dict[str, Tensor]:
    """Return the losses of a single-stage detector with a sigmoid head, and `loss_distillation`.

    A sample's `annotated_labels`, from `MergedDataset`, are left to the detector's own losses.
    """
    outputs: list[HeadOutputs] = []
    with student.bbox_head.register_forward_hook(lambda *arguments: outputs.append(arguments[2])):
        losses = type(student).loss(student, inputs, samples)
    labels = range(student.bbox_head.num_classes)
    is_unannotated = torch.tensor(
        [[x not in sample.get('annotated_labels', labels) for x in labels] for sample in samples],
        device=inputs.device,
    )
    loss = inputs.new_zeros((), dtype=torch.float32)
    if is_unannotated.any():
        with torch.no_grad():
            targets = teacher.bbox_head(teacher.extract_feat(inputs))
        loss = compute_distillation_loss(outputs[0], targets, is_unannotated)
    return losses | {'loss_distillation': weight * loss}


def compute_distillation_loss(
    outputs: HeadOutputs, targets: HeadOutputs, is_distilled: Tensor
) -> Tensor:
    """Return the divergence of `outputs` from `targets`: its sum over cells, per image.

    It is the KL divergence of the class scores, plus the relative error of the teacher's boxes.

    Args:
        outputs: For each level, (B, C, H, W) logits and (B, 4, H, W) distances to the box's sides.
        is_distilled: (B, C) booleans.
    """
    class_mask, total = is_distilled[..., None, None], torch.zeros((), device=is_distilled.device)
    for level in zip(*outputs, *targets, strict=True):
        logits, distances, target_logits, target_distances = (x.float() for x in level)
        scores = target_logits.sigmoid()
        divergence = F.binary_cross_entropy_with_logits(logits, scores, reduction='none')
        entropy = F.binary_cross_entropy_with_logits(target_logits, scores, reduction='none')
        object_scores = (scores * class_mask).amax(1)
        box_errors = (distances - target_distances).abs().sum(1) / target_distances.sum(1).clamp(1)
        total = total + ((divergence - entropy) * class_mask).sum()
        total = total + (box_errors * object_scores * (object_scores > _MIN_OBJECT_SCORE)).sum()
    return total / len(is_distilled)
