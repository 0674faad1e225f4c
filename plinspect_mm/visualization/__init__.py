"""Overlays, reports and plots. Only `mga_plot` imports torch, and it is not imported here."""

from plinspect_mm.visualization.labelme import encode_labelme, relink_labelme
from plinspect_mm.visualization.overlay import (
    draw_overlay,
    encode_crop,
    encode_image,
    encode_overlays,
)
from plinspect_mm.visualization.report import encode_report_page
from plinspect_mm.visualization.tables import (
    encode_findings_csv,
    encode_objects_geojson,
    encode_positions_geojson,
)

__all__ = [
    'draw_overlay',
    'encode_crop',
    'encode_findings_csv',
    'encode_image',
    'encode_labelme',
    'encode_objects_geojson',
    'encode_overlays',
    'encode_positions_geojson',
    'encode_report_page',
    'relink_labelme',
]
