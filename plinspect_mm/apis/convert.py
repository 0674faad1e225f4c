"""The `convert` command."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from plinspect_mm.annotations import AnnotationIndex, Diagnostics
from plinspect_mm.annotations.conversion import (
    Conversion,
    ConversionOptions,
    find_config,
    find_previous_files,
    publish_files,
    stage_dataset,
)
from plinspect_mm.annotations.validation import DEFAULT_LINE_WIDTH
from plinspect_mm.errors import UsageError
from plinspect_mm.inference.reviewed_labels import read_labels
from plinspect_mm.paths import AnyPath


def convert(
    labels: AnyPath,
    out: AnyPath,
    *,
    label_format: str | None = None,
    classes: Sequence[str] = (),
    model: str | None = None,
    val: float = 0.3,
    flight: str | None = None,
    seed: int = 0,
    tile: tuple[int, int] | None = None,
    empty_tiles: float = 0.1,
    line_width: float = DEFAULT_LINE_WIDTH,
) -> Conversion:
    """Convert annotated images into COCO files and a `config.py` that trains on them.

    Args:
        labels: A directory, a COCO file or a YOLO dataset file. Of an output directory of `run`,
            only the reviewed or edited images are taken.
        out: The output directory. It must be new, empty or from a previous conversion.
        label_format: `labelme`, `coco`, `voc`, `yolo` or `masks`. Detected by default.
        classes: The classes to keep. By default, all.
        model: The name of a shipped config. By default it is chosen to suit the annotations.
        val: The fraction of images to validate on, if the input has no validation split.
        flight: A regular expression for the part of an image's path that names its flight.
        seed: Seeds the split and the sampling of empty tiles.
        tile: The (width, height) of tiles to cut, in addition to the whole images.
        empty_tiles: The fraction of training tiles without objects to keep.
        line_width: The stroke width in pixels of lines whose file gives none.

    Returns:
        The converted images and the notices. `failed` counts what could not be read.

    Raises:
        UsageError: If no dataset can be written. The message includes the notices so far.
    """
    source, output_directory = Path(labels).resolve(), Path(out).resolve()
    if not source.exists():
        raise UsageError(f'{source} does not exist')
    if source.is_relative_to(output_directory):
        raise UsageError(f'{output_directory} holds the labels: choose another --out')
    # MMEngine pastes the directory into the config's source code.
    if '"""' in str(output_directory) or '{{' in str(output_directory):
        raise UsageError(f'--out must not contain """ or {{{{, got {output_directory}')
    options = ConversionOptions(
        classes=classes,
        config=find_config(model) if model else None,
        val_fraction=val,
        flight_pattern=flight,
        seed=seed,
        tile_wh=(tile[0], tile[1]) if tile else None,
        empty_tile_probability=empty_tiles,
        line_width=line_width,
    )
    previous_files = find_previous_files(output_directory)
    diagnostics, review_note = Diagnostics(), ''
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix='.plinspect-', dir=output_directory.parent) as name:
            index, staging_directory = AnnotationIndex(source, Path(name)), Path(name, 'staged')
            label_set = read_labels(index, label_format, diagnostics)
            review_note = label_set.review_note
            result = stage_dataset(
                label_set, Path(name), staging_directory, Path(out), options, diagnostics
            )
            publish_files(staging_directory, output_directory, previous_files)
    except (UsageError, OSError) as error:
        if report := list(filter(None, [review_note, *diagnostics.format_report()])):
            raise type(error)('\n'.join([str(error), *report])) from error
        raise
    return result
