"""The result of a conversion."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from plinspect_mm.annotations.annotated_image import AnnotatedImage
from plinspect_mm.annotations.classes import group_by_class
from plinspect_mm.annotations.conversion.model_selection import ModelChoice
from plinspect_mm.annotations.diagnostics import Diagnostics


@dataclass(frozen=True)
class Conversion:
    """What `convert` returns. As a string, it is what the command prints.

    Attributes:
        out: The output directory.
        photos: The converted images, with their validated annotations and splits.
        tiles: The number of tiles in each split. Empty without tiling.
        how_split: A description of how the split was made.
        models: The model of each config that was written.
        notes: The notices about what was repaired or skipped.
        review_note: For the outputs of `run`, how many images were taken and left out.
    """

    out: Path
    label_format: str
    photos: list[AnnotatedImage]
    tiles: dict[str, int]
    how_split: str
    models: list[ModelChoice]
    notes: Diagnostics
    review_note: str = ''

    @property
    def model(self) -> ModelChoice:
        """The model of `config.py`."""
        return self.models[0]

    @property
    def failed(self) -> int:
        """The number of files and annotations that could not be read."""
        return self.notes.failures

    def __str__(self) -> str:
        images = self.photos
        sizes = Counter('{}×{}'.format(*image.size_wh or ()) for image in images)
        splits = Counter(str(image.split) for image in images)
        negative_count = sum(not image.labels for image in images)
        command = 'train {}' if splits['train'] else 'test {} CHECKPOINT'
        lines = [
            *self.notes.lines,
            *filter(None, [self.review_note]),
            f'{len(images)} images in {self.label_format} format, {negative_count} without objects',
            f'Most common sizes: {_format_counts(dict(sizes.most_common(3)))}',
            f'Split, {self.how_split}: {_format_counts(splits)}',
            *([f'Tiles: {_format_counts(self.tiles)}'] if self.tiles else []),
            *map(self._describe_class, group_by_class(images)),
            *(
                f'Model in {model.file_name}: {model.config} for '
                f'{", ".join(map(repr, model.classes))}: {model.reason}'
                for model in self.models
            ),
            f'Look at {self.out / "samples.jpg"}',
            *(f'Then: plinspect {command.format(self.out / x.file_name)}' for x in self.models),
        ]
        return '\n'.join(lines)

    def _describe_class(self, name: str) -> str:
        objects = [
            (str(image.split), label.shape)
            for image in self.photos
            for label in image.labels
            if label.name == name
        ]
        bounds = shapely.bounds([shape for _, shape in objects])
        width, height = np.median(bounds[:, 2:] - bounds[:, :2], axis=0)
        counts = _format_counts(Counter(split for split, _ in objects))
        return f'  {name!r}: {counts}; median box {width:.0f}×{height:.0f}'


def _format_counts(counts: Mapping[str, int]) -> str:
    return ', '.join(f'{name} {count}' for name, count in sorted(counts.items()))
