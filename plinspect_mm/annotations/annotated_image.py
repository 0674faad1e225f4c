"""The immutable records that every format reader returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import shapely

# LabelMe's class name for a region whose content is unknown. It is not a class.
IGNORE_CLASS = '__ignore__'


@dataclass(frozen=True, slots=True)
class Annotation:
    """One object, in pixel coordinates whose origin is the image's top left corner.

    Attributes:
        name: The class name.
        kind: How the object was drawn. A `box` has no mask.
        shape: A line is a `LineString` until validation strokes it. All others are polygonal.
        width: The stroke width of a line in pixels, if its file gives one.
        crowd: Whether to ignore the region instead of counting it as an object.
        group_id: Validation merges the annotations that share a class and a `group_id`.
        description: The free text that LabelMe stores with a shape.
    """

    name: str
    kind: Literal['box', 'polygon', 'line']
    shape: shapely.Geometry
    width: float | None = None
    crowd: bool = False
    group_id: str | None = None
    description: str = ''


@dataclass(frozen=True)
class AnnotatedImage:
    """An image file and its annotations.

    Attributes:
        name: The POSIX path relative to the input directory.
        size_wh: The image size that the coordinates refer to, or None for the actual size.
        split: `train`, `val`, `test`, or None if not assigned.
        annotation_file: The name of the file that `labels` came from, for notices.
        is_complete: False if an annotation was lost, so that the image may show unlabeled objects.
    """

    path: Path
    name: str
    labels: tuple[Annotation, ...] = ()
    size_wh: tuple[int, int] | None = None
    split: str | None = None
    annotation_file: str | None = None
    is_complete: bool = True
