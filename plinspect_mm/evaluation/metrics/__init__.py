"""Metrics. Importing this package registers them in `mmdet.registry.METRICS`."""

# ruff: noqa: E402
from plinspect_mm.compat import apply_patches

apply_patches()  # before any import of mmdet

# isort: split
from plinspect_mm.evaluation.metrics.coco_by_name_metric import CocoByNameMetric
from plinspect_mm.evaluation.metrics.power_line_metric import PowerLineMetric

__all__ = ['CocoByNameMetric', 'PowerLineMetric']
