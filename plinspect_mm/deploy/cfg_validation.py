"""Refuse the `test_cfg` settings that an exported graph would not apply."""

from collections.abc import Collection, Mapping
from typing import Any

from plinspect_mm.errors import UsageError

_DENSE_KEYS = ('score_thr', 'nms_pre', 'min_bbox_size', 'nms', 'max_per_img')
_NMS_KEYS = ('type', 'iou_threshold', 'class_agnostic', 'split_thr')  # the last changes no result


def validate_dense_test_cfg(test_cfg: Mapping[str, Any]) -> None:
    """Raise `UsageError` unless `DenseBoxWrapper` applies every setting as MMDetection does."""
    _validate_keys('test_cfg', test_cfg, _DENSE_KEYS)
    if not (nms_cfg := test_cfg.get('nms')):
        raise UsageError(f'Cannot export test_cfg.nms={nms_cfg}: expected NMS settings')
    nms_type = nms_cfg.get('type', 'nms')
    if getattr(nms_type, '__name__', nms_type) != 'nms':
        raise UsageError(f"Cannot export test_cfg.nms.type={nms_type!r}: expected 'nms'")
    _validate_keys('test_cfg.nms', nms_cfg, _NMS_KEYS)
    # MMDetection measures it in the original image, whose scale is unknown to the graph.
    if (min_size := test_cfg.get('min_bbox_size', 0)) > 0:
        raise UsageError(f'Cannot export test_cfg.min_bbox_size={min_size}: expected 0')


def validate_detr_test_cfg(test_cfg: Mapping[str, Any]) -> None:
    """Raise `UsageError` for any setting but `max_per_img`, the only one that DETR's head reads."""
    _validate_keys('test_cfg', test_cfg, ('max_per_img',))


def _validate_keys(name: str, cfg: Mapping[str, Any], supported_keys: Collection[str]) -> None:
    for key in cfg:
        if key not in supported_keys:
            raise UsageError(
                f'Cannot export {name}.{key}: the supported keys are {", ".join(supported_keys)}'
            )
