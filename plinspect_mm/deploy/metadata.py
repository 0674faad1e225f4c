"""The settings that `plinspect export` stores in an ONNX file and `plinspect run` reads."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Self

from plinspect_mm.geometry.cdgfa import FitSettings
from plinspect_mm.geometry.tiling import Tiler
from plinspect_mm.structures.class_names import DEFAULT_DEFECT_CLASSES
from plinspect_mm.structures.prediction import ScoreThreshold

METADATA_KEY = 'plinspect'
FORMAT_VERSION = 2
SIZE_DIVISOR = 32  # the default `size_divisor`


@dataclass(frozen=True)
class ResizeRule:
    """The class name of the test pipeline's resize transform, if any, and its `scale`."""

    type: str | None = None
    scale: tuple[int, ...] = ()


@dataclass(frozen=True)
class PadRule:
    """The arguments of the test pipeline's `Pad`, which extends the image right and down.

    Attributes:
        color: The BGR value of the added pixels.
        size_wh: The minimum size.
        to_square: Whether the short side is extended to the long one.
        divisor: Each side is then rounded up to a multiple of it.
    """

    color: tuple[float, ...]
    size_wh: tuple[int, ...] = (0, 0)
    to_square: bool = False
    divisor: int = 1

    def compute_size(self, image_wh: tuple[int, int]) -> tuple[int, int]:
        """Return the size after padding."""
        square_side = max(image_wh) if self.to_square else 0
        sides = (max(*pair, square_side) for pair in zip(image_wh, self.size_wh, strict=True))
        width, height = (side + -side % self.divisor for side in sides)
        return width, height


@dataclass(frozen=True, kw_only=True)
class OnnxMetadata:
    """The pre- and post-processing settings of an exported model.

    Attributes:
        classes: The class name of each label index.
        resize: How to resize an image before tiling.
        tiler: How to tile the resized image, or None to predict on all of it.
        canvas_wh: The fixed input size, or None if the graph accepts any size.
        min_score: The default threshold for lines or for fittings.
        cdgfa: The CDGFA settings of a wire model, or None for a box detector.
        defect_classes: The classes of a box detector that are defects.
        pad: How to pad the resized image, if at all. The graph's `size_wh` includes it.
        size_divisor: Without `canvas_wh`, the sides of the graph's input are multiples of it.
    """

    classes: tuple[str, ...]
    resize: ResizeRule
    tiler: Tiler | None
    canvas_wh: tuple[int, ...] | None
    min_score: ScoreThreshold
    cdgfa: FitSettings | None = None
    defect_classes: tuple[str, ...] = DEFAULT_DEFECT_CLASSES
    pad: PadRule | None = None
    size_divisor: int = SIZE_DIVISOR

    def to_json(self) -> str:
        """Serialize as the current format version."""
        document = {
            'version': FORMAT_VERSION,
            'classes': self.classes,
            'resize': asdict(self.resize),
            'tiler': asdict(self.tiler) if self.tiler else None,
            'canvas': self.canvas_wh,
            'min_score': self.min_score,
        }
        if self.cdgfa:
            cdgfa = asdict(self.cdgfa)
            document |= {'min_score': cdgfa.pop('min_score'), 'cdgfa': cdgfa}
        else:
            document['defect_classes'] = self.defect_classes
        if self.pad:
            document['pad'] = asdict(self.pad)
        if self.size_divisor != SIZE_DIVISOR:
            document['size_divisor'] = self.size_divisor
        return json.dumps(document)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Parse any format version. Absent CDGFA settings and `defect_classes` take their defaults.

        Raises:
            ValueError: `text` is malformed, or has a later format version.
        """
        try:
            document = json.loads(text)
            if document['version'] > FORMAT_VERSION:
                raise ValueError(
                    f'metadata version {document["version"]} is later than {FORMAT_VERSION}: '
                    'upgrade plinspect'
                )
            resize, tiler, canvas = document['resize'], document['tiler'], document['canvas']
            cdgfa = None
            if 'cdgfa' in document:
                cdgfa = replace(FitSettings(**document['cdgfa']), min_score=document['min_score'])
            if pad := document.get('pad'):
                pad = PadRule(**pad | {key: tuple(pad[key]) for key in ('color', 'size_wh')})
            return cls(
                classes=tuple(document['classes']),
                resize=ResizeRule(resize['type'], tuple(resize['scale'])),
                tiler=Tiler(**tiler | {'size_wh': tuple(tiler['size_wh'])}) if tiler else None,
                canvas_wh=tuple(canvas) if canvas else None,
                min_score=document['min_score'],
                cdgfa=cdgfa,
                defect_classes=tuple(document.get('defect_classes', DEFAULT_DEFECT_CLASSES)),
                pad=pad,
                size_divisor=document.get('size_divisor', SIZE_DIVISOR),
            )
        except (KeyError, TypeError) as error:
            raise ValueError(f'invalid metadata: {error!r}') from error
