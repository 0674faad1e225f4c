"""Wrappers that turn a detector into a function of tensors, from pixels to final outputs."""

import math
from typing import Any

import torch
from mmengine import ConfigDict
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import batched_nms

from plinspect_mm.deploy.cfg_validation import validate_dense_test_cfg, validate_detr_test_cfg
from plinspect_mm.deploy.metadata import SIZE_DIVISOR
from plinspect_mm.errors import UsageError
from plinspect_mm.geometry.line_strips import STRIP_SHAPE
from plinspect_mm.models.detectors.mga_detr import MGADETR
from plinspect_mm.models.detectors.pyramid_detector import PyramidDetector
from plinspect_mm.models.detectors.wire_detector import WireDetector
from plinspect_mm.models.utils.padding import Padding

# isort: split
from mmdet.models.dense_heads import YOLOXHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.detectors import DETR, SingleStageDetector
from mmdet.models.task_modules import DeltaXYWHBBoxCoder, DistancePointBBoxCoder

_BOX_OUTPUT_NAMES = ('boxes', 'scores', 'labels')
_MAX_SINGLE_NMS_BOXES = 1000  # above it, torchvision runs one NMS per class


class OnnxWrapper(nn.Module):
    """Base class of the exported graphs.

    `forward` takes `image`, an (H, W, 3) uint8 BGR canvas, and `size_wh`, the (2,) size of the
    unpadded image at its top left corner.

    Attributes:
        output_names: The ONNX name of each output of `forward`.
        batched_inputs: The name and item shape of each further input, a uint8 batch of any length.
        has_dynamic_size: Whether H and W may be any multiples of `size_divisor`, instead of fixed
            at export.
    """

    output_names: tuple[str, ...]
    batched_inputs: tuple[tuple[str, tuple[int, ...]], ...] = ()
    has_dynamic_size = True
    size_divisor = SIZE_DIVISOR

    def __init__(self, detector: Any) -> None:
        super().__init__()
        self.detector = detector

    def normalize_image(self, image: Tensor, size_wh: Tensor) -> Tensor:
        """Return the (1, 3, H, W) output of the data preprocessor, including its padding."""
        preprocessor = self.detector.data_preprocessor
        planes = image.permute(2, 0, 1).unbind()
        pixels = torch.stack(planes[::-1] if preprocessor._channel_conversion else planes).float()
        if preprocessor._enable_normalize:
            pixels = (pixels - preprocessor.mean) * (1 / preprocessor.std)
        is_valid = _get_valid_pixels(image, size_wh)
        pixels = pixels * is_valid
        if preprocessor.pad_value:
            pixels = pixels + preprocessor.pad_value * (1 - is_valid)
        return pixels[None]


class WireWrapper(OnnxWrapper):
    """Outputs the (H, W) wire probabilities of a `WireDetector`."""

    output_names: tuple[str, ...] = ('wire_scores',)

    def forward(self, image: Tensor, size_wh: Tensor) -> Tensor:
        logits = self.detector._forward(self.normalize_image(image, size_wh))
        return logits.squeeze((0, 1)).sigmoid()  # indexing would copy the map


class VerifiedWireWrapper(WireWrapper):
    """Also outputs the (N,) wire probabilities of (N, 96, 96, 3) `line_strips`."""

    output_names = ('wire_scores', 'line_scores')
    batched_inputs = (('line_strips', STRIP_SHAPE),)

    def forward(self, image: Tensor, size_wh: Tensor, line_strips: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        wire_scores = super().forward(image, size_wh)
        return wire_scores, self.detector.line_head(line_strips).sigmoid()


class DenseBoxWrapper(OnnxWrapper):
    """Outputs (N, 4) boxes, (N,) scores and (N,) labels, as `BaseDenseHead` predicts them.

    That covers RetinaNet, FCOS, RTMDet and other heads that do not override its post-processing.
    """

    output_names = _BOX_OUTPUT_NAMES

    def __init__(self, detector: Any) -> None:
        super().__init__(detector)
        validate_dense_test_cfg(detector.test_cfg)
        self.size_divisor = math.lcm(SIZE_DIVISOR, detector.data_preprocessor.pad_size_divisor)

    def forward(self, image: Tensor, size_wh: Tensor) -> tuple[Tensor, ...]:
        head, test_cfg = self.detector.bbox_head, self.detector.test_cfg
        candidates = self._list_candidates(self.normalize_image(image, size_wh), size_wh)
        boxes, scores, labels = map(torch.cat, zip(*candidates, strict=True))
        if head.bbox_coder.clip_border:
            boxes = _clip_boxes(boxes, size_wh)
        if test_cfg.get('min_bbox_size') == 0:
            (indices,) = (boxes[:, 2:] > boxes[:, :2]).all(dim=1).nonzero(as_tuple=True)
            boxes, scores, labels = boxes[indices], scores[indices], labels[indices]
        indices = _run_nms(boxes, scores, labels, test_cfg.nms)[: test_cfg.max_per_img]
        return boxes[indices], scores[indices], labels[indices]

    def _list_candidates(
        self, pixels: Tensor, size_wh: Tensor
    ) -> list[tuple[Tensor, Tensor, Tensor]]:
        return self._decode_levels(self.detector._forward(pixels))

    def _decode_levels(self, outputs: Any) -> list[tuple[Tensor, Tensor, Tensor]]:
        level_sizes = [level.shape[-2:] for level in outputs[0]]
        priors = self.detector.bbox_head.prior_generator.grid_priors(level_sizes, device='cpu')
        return list(map(self._select_candidates, priors, *outputs, strict=True))

    def _select_candidates(
        self, priors: Tensor, logits: Tensor, offsets: Tensor, centerness: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Apply `score_thr` and `nms_pre` to one level, and return its boxes, scores and labels."""
        head, test_cfg = self.detector.bbox_head, self.detector.test_cfg
        scores = _flatten_level(logits, 1)[:, 0].sigmoid()
        (indices,) = (scores > test_cfg.get('score_thr', 0)).nonzero(as_tuple=True)
        indices = indices[scores[indices].argsort(descending=True)][: test_cfg.get('nms_pre', -1)]
        prior_indices, labels = indices // head.num_classes, indices % head.num_classes
        scores = scores[indices]
        if centerness is not None:
            scores = scores * _flatten_level(centerness, 1)[prior_indices, 0].sigmoid()
        boxes = head.bbox_coder.decode(priors, _flatten_level(offsets, 4))
        return boxes[prior_indices], scores, labels


class PyramidWrapper(DenseBoxWrapper):
    """Outputs the boxes, scores and labels of a `PyramidDetector`."""

    def _list_candidates(
        self, pixels: Tensor, size_wh: Tensor
    ) -> list[tuple[Tensor, Tensor, Tensor]]:
        candidates = []
        for reduction, outputs in self.detector.forward_pyramid(pixels):
            boxes, scores, labels = map(torch.cat, zip(*self._decode_levels(outputs), strict=True))
            if self.detector.bbox_head.bbox_coder.clip_border:
                boxes = _clip_boxes(boxes, size_wh / reduction)
            indices = self.detector.select_boxes(boxes, reduction)
            candidates.append((boxes[indices] * reduction, scores[indices], labels[indices]))
        return candidates


class YOLOXWrapper(DenseBoxWrapper):
    """Outputs the boxes, scores and labels of a `YOLOXHead`, which reads `score_thr` and `nms`."""

    def forward(self, image: Tensor, size_wh: Tensor) -> tuple[Tensor, ...]:
        head, test_cfg = self.detector.bbox_head, self.detector.test_cfg
        outputs = self.detector._forward(self.normalize_image(image, size_wh))
        level_sizes = [level.shape[-2:] for level in outputs[0]]
        priors = head.prior_generator.grid_priors(level_sizes, device='cpu', with_stride=True)
        logits, offsets, objectness = (
            torch.cat([_flatten_level(level, level.shape[1]) for level in levels])
            for levels in outputs
        )
        scores, labels = logits.sigmoid().max(dim=1)
        scores = scores * objectness[:, 0].sigmoid()
        boxes = head._bbox_decode(torch.cat(priors), offsets)
        (indices,) = (scores >= test_cfg.score_thr).nonzero(as_tuple=True)
        indices = indices[_run_nms(boxes[indices], scores[indices], labels[indices], test_cfg.nms)]
        return boxes[indices], scores[indices], labels[indices]


class DETRWrapper(OnnxWrapper):
    """Outputs the (N, 4) boxes, (N,) scores and (N,) labels of MMDetection's `DETR`."""

    output_names = _BOX_OUTPUT_NAMES

    def __init__(self, detector: Any) -> None:
        super().__init__(detector)
        validate_detr_test_cfg(detector.test_cfg)
        self.size_divisor = detector.data_preprocessor.pad_size_divisor

    def forward(self, image: Tensor, size_wh: Tensor) -> tuple[Tensor, ...]:
        detector = self.detector
        level = detector.extract_feat(self.normalize_image(image, size_wh))[-1]
        is_padding = F.interpolate(_get_valid_pixels(image, size_wh)[None, None], level.shape[2:])
        is_padding = is_padding[0] == 0
        positions = detector.positional_encoding(is_padding).flatten(2).mT
        is_padding = is_padding.flatten(1)
        encoded = detector.forward_encoder(level.flatten(2).mT, is_padding, positions)
        queries, _ = detector.pre_decoder(**encoded)
        decoded = detector.forward_decoder(**queries, memory_mask=is_padding, memory_pos=positions)
        return _predict_queries(detector.bbox_head, detector.bbox_head(**decoded), size_wh)


class MGADETRWrapper(OnnxWrapper):
    """Outputs the (N, 4) boxes, (N,) scores and (N,) labels of an `MGADETR`."""

    output_names = _BOX_OUTPUT_NAMES
    has_dynamic_size = False  # the token budgets are constants of the graph

    def __init__(self, detector: Any) -> None:
        super().__init__(detector)
        validate_detr_test_cfg(detector.test_cfg)

    def forward(self, image: Tensor, size_wh: Tensor) -> tuple[Tensor, ...]:
        padding = Padding((image.shape[0], image.shape[1]), size_wh.flip(0)[None])
        memory = self.detector.encode_padded(self.normalize_image(image, size_wh), padding)
        return _predict_queries(self.detector.bbox_head, self.detector.decode(memory), size_wh)


def build_wrapper(detector: Any) -> OnnxWrapper:
    """Return the wrapper for `detector`, or raise `UsageError` if none gives its predictions."""
    if isinstance(detector, WireDetector):
        return (VerifiedWireWrapper if detector.line_head else WireWrapper)(detector)
    if isinstance(detector, MGADETR):
        return MGADETRWrapper(detector)
    if type(detector) is DETR:
        return DETRWrapper(detector)
    head: Any = getattr(detector, 'bbox_head', None)
    if isinstance(detector, SingleStageDetector):
        is_pyramid = isinstance(detector, PyramidDetector)
        if _inherits_post_processing(head, YOLOXHead) and not is_pyramid:
            return YOLOXWrapper(detector)
        if (
            _inherits_post_processing(head, BaseDenseHead)
            and type(head.bbox_coder) in (DeltaXYWHBBoxCoder, DistancePointBBoxCoder)
            and head.use_sigmoid_cls
            and not getattr(head.loss_cls, 'custom_cls_channels', False)
        ):
            return (PyramidWrapper if is_pyramid else DenseBoxWrapper)(detector)
    head_name = f' with {type(head).__name__}' if head else ''
    raise UsageError(
        f'Cannot export a {type(detector).__name__}{head_name}: expected WireDetector, DETR, '
        'MGADETR, or a one-stage detector with a head like that of YOLOX, RetinaNet, FCOS or '
        'RTMDet. Run it with --config and --checkpoint'
    )


def _inherits_post_processing(head: Any, base: type) -> bool:
    names = ('predict', 'predict_by_feat', '_predict_by_feat_single', '_bbox_post_process')
    return all(getattr(type(head), name, None) is getattr(base, name) for name in names)


def _get_valid_pixels(image: Tensor, size_wh: Tensor) -> Tensor:
    """Return an (H, W) float mask that is 1 in the unpadded image."""
    rows, columns = (torch.arange(image.shape[axis]) < size_wh[1 - axis] for axis in (0, 1))
    return rows[:, None].float() * columns.float()


def _clip_boxes(boxes: Tensor, size_wh: Tensor) -> Tensor:
    return torch.minimum(boxes.clamp(min=0), size_wh.repeat(2).float())


def _flatten_level(level: Tensor, row_size: int) -> Tensor:
    """Reshape (1, C, H, W) head outputs to rows of `row_size` channels, in the priors' order."""
    return level[0].permute(1, 2, 0).reshape(-1, row_size)


def _run_nms(boxes: Tensor, scores: Tensor, labels: Tensor, nms_cfg: ConfigDict) -> Tensor:
    if torch.compiler.is_exporting():
        # `batched_nms` chooses an algorithm by the number of boxes. These checks make the tracer
        # choose the one without a loop. The ONNX graph omits them and takes any number.
        torch._check(boxes.shape[0] > 0)
        torch._check(boxes.shape[0] <= _MAX_SINGLE_NMS_BOXES)
    if nms_cfg.get('class_agnostic'):
        labels = torch.zeros_like(labels)
    return batched_nms(boxes, scores, labels, nms_cfg['iou_threshold'])


def _predict_queries(head: Any, outputs: tuple[Tensor, ...], size_wh: Tensor) -> tuple[Tensor, ...]:
    unit_image_metas = [{'img_shape': (1, 1)}]  # gives normalized coordinates
    (instances,) = head.predict_by_feat(*outputs, unit_image_metas, rescale=False)
    return instances.bboxes * size_wh.repeat(2), instances.scores, instances.labels
