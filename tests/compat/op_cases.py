"""Small calls of each op that the plugin provides for mmcv.

Run as a script where compiled mmcv is installed, it records their values and gradients.
"""

import json
from pathlib import Path

import torch

RECORD_PATH = Path(__file__).with_name('compiled_mmcv.json')
CPU_CASES = [
    *('nms', 'nms_offset', 'batched_nms', 'nms_match'),
    *('soft_nms_naive', 'soft_nms_linear', 'soft_nms_gaussian'),
    *('roi_align', 'roi_align_legacy', 'deform_conv', 'modulated_deform_conv', 'dyhead_conv'),
]


def run_case(name, device='cpu'):
    """Return the op's outputs, then the gradients of the first one, as flat lists."""
    from mmcv import ops

    leaves = []

    def make_leaf(*shape):  # the same numbers in any version of PyTorch
        steps = torch.arange(torch.Size(shape).numel(), dtype=torch.float64) + 7 * len(leaves)
        leaves.append((0.37 * steps**2).sin().float().view(shape).to(device).requires_grad_())
        return leaves[-1]

    corners, sizes, scores = (
        x.detach().abs() for x in (make_leaf(24, 2), make_leaf(24, 2), make_leaf(24))
    )
    boxes = torch.cat([6 * corners, 6 * corners + 3 + 5 * sizes], 1)
    leaves.clear()
    rois = torch.cat([torch.arange(4, device=device)[:, None] % 2, boxes[:4] - 1], 1)
    labels = torch.arange(24, device=device) % 3
    dets = torch.cat([boxes, scores[:, None]], 1)
    outputs = {
        'nms': lambda: ops.nms(boxes, scores, 0.4),
        'nms_offset': lambda: ops.nms(boxes, scores, 0.4, offset=1),
        'batched_nms': lambda: ops.batched_nms(boxes, scores, labels, dict(iou_threshold=0.3)),
        'nms_match': lambda: ops.nms_match(dets, 0.4),
        **{
            f'soft_nms_{method}': lambda method=method: ops.soft_nms(
                boxes, scores, 0.3, 0.5, 0.05, method
            )
            for method in ('naive', 'linear', 'gaussian')
        },
        'roi_align': lambda: [ops.roi_align(make_leaf(2, 1, 5, 6), rois, (2, 3), 0.5)],
        'roi_align_legacy': lambda: [
            ops.roi_align(make_leaf(2, 1, 5, 6), rois, 2, 0.5, 2, 'avg', False)
        ],
        'deform_conv': lambda: [
            ops.deform_conv2d(
                make_leaf(1, 2, 4, 5), make_leaf(1, 36, 2, 3), make_leaf(2, 1, 3, 3), 2, 1, 1, 2, 2
            )
        ],
        'modulated_deform_conv': lambda: [
            ops.modulated_deform_conv2d(
                make_leaf(1, 2, 3, 4),
                make_leaf(1, 18, 3, 4),
                make_leaf(1, 9, 3, 4),
                make_leaf(1, 2, 3, 3),
                make_leaf(1),
                1,
                1,
            )
        ],
        'dyhead_conv': lambda: [
            ops.modulated_deform_conv2d(
                make_leaf(2, 1, 2, 2),
                make_leaf(2, 18, 3, 3),
                make_leaf(2, 9, 3, 3),
                make_leaf(1, 1, 3, 3),
                None,
                1,
                1,
            )
        ],
        # Compiled mmcv has these for CUDA only.
        'focal_loss': lambda: [
            ops.sigmoid_focal_loss(make_leaf(24, 2), labels, 2.0, 0.25, None, 'sum')
        ],
        'carafe': lambda: [ops.carafe(make_leaf(1, 4, 3, 2), make_leaf(1, 18, 6, 4), 3, 2, 2)],
        'masked_conv': lambda: [
            ops.masked_conv2d(
                make_leaf(1, 2, 4, 6),
                scores.view(1, 4, 6) - 0.5,
                make_leaf(3, 2, 3, 3),
                make_leaf(3),
                1,
            )
        ],
    }[name]()
    gradients = torch.autograd.grad(outputs[0].square().sum(), leaves) if leaves else ()
    return [[round(x, 5) for x in tensor.flatten().tolist()] for tensor in (*outputs, *gradients)]


if __name__ == '__main__':
    RECORD_PATH.write_text(json.dumps({name: run_case(name) for name in CPU_CASES}) + '\n')
