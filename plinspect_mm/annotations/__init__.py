"""Read, validate, split and write annotations. Imports no torch.

An annotation file passes through a reader in `formats`, which yields `AnnotatedImage`s, then
`validation` and `splitting`, and ends in `conversion` or in a dataset.
"""

from plinspect_mm.annotations.annotated_image import AnnotatedImage, Annotation
from plinspect_mm.annotations.diagnostics import AnnotationError, Diagnostics
from plinspect_mm.annotations.index import AnnotationIndex

__all__ = ['AnnotatedImage', 'Annotation', 'AnnotationError', 'AnnotationIndex', 'Diagnostics']
