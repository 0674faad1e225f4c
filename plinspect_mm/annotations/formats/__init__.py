"""One reader per annotation format."""

from plinspect_mm.annotations.formats.registry import (
    FORMATS,
    AnnotationFormat,
    LabelSet,
    detect_format,
    read_annotations,
)

__all__ = ['FORMATS', 'AnnotationFormat', 'LabelSet', 'detect_format', 'read_annotations']
