"""The steps of a conversion, from annotation files to a staged dataset."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from plinspect_mm.annotations import classes
from plinspect_mm.annotations.conversion.config_writer import format_config
from plinspect_mm.annotations.conversion.dataset_writer import DatasetWriter
from plinspect_mm.annotations.conversion.image_scan import validate_and_scan_images
from plinspect_mm.annotations.conversion.model_selection import choose_models
from plinspect_mm.annotations.conversion.options import ConversionOptions
from plinspect_mm.annotations.conversion.sample_sheet import write_sample_sheet
from plinspect_mm.annotations.conversion.summary import Conversion
from plinspect_mm.annotations.diagnostics import Diagnostics
from plinspect_mm.annotations.formats import LabelSet
from plinspect_mm.annotations.splitting import split_images
from plinspect_mm.errors import UsageError


def stage_dataset(
    labels: LabelSet,
    scratch_directory: Path,
    staging_directory: Path,
    output_directory: Path,
    options: ConversionOptions,
    diagnostics: Diagnostics,
) -> Conversion:
    """Convert `labels`, and write all output files to `staging_directory`.

    Args:
        output_directory: Where the files will be published, for the summary.
    """
    rng = np.random.default_rng(abs(options.seed))
    images, scans = validate_and_scan_images(
        labels.images,
        options.tile_wh,
        options.line_width,
        scratch_directory,
        diagnostics,
    )
    images = classes.select_classes(classes.unify_class_names(images, diagnostics), options.classes)
    class_names = list(classes.group_by_class(images))
    models = choose_models(images, options.config, () if options.classes else labels.absent_classes)
    # The box model comes first, since the wire model discards the regions to ignore.
    for model in sorted(models, key=lambda model: model.finds_wires):
        images = [
            classes.resolve_ignored_regions(image, model.classes, model.finds_wires, diagnostics)
            for image in images
        ]
        images = classes.drop_false_negatives(images, model.classes, diagnostics)
    if not any(image.labels for image in images):
        raise UsageError('No usable annotations were found')

    features = [scans[image.path].features for image in images]
    images, method = split_images(
        images, features, options.val_fraction, options.flight_pattern, rng, diagnostics
    )
    splits = {image.split for image in images if image.split}
    writer, tile_counts = DatasetWriter(staging_directory, class_names), {}
    has_box_model = not all(model.finds_wires for model in models)
    for split in sorted(splits | {'train', 'val'}):
        members = [image for image in images if image.split == split]
        if options.tile_wh:
            # Held-out splits keep every empty tile, so that false positives are counted.
            probability = options.empty_tile_probability if split == 'train' else 1
            tile_counts[split] = writer.write_tiled_split(
                split, members, scans, probability, rng, whole_image=has_box_model
            )
        else:
            writer.write_split(split, members)

    previews = [replace(image, path=scans[image.path].preview_path) for image in images]
    write_sample_sheet(staging_directory / 'samples.jpg', previews, class_names)
    val_split = 'val' if 'val' in splits else 'test'
    train_count = tile_counts.get('train', sum(image.split == 'train' for image in images))
    for model in models:
        config = format_config(model, options.tile_wh, val_split, train_count)
        (staging_directory / model.file_name).write_text(config, 'utf-8')
    result = Conversion(
        output_directory,
        labels.format_name,
        images,
        tile_counts,
        method,
        models,
        diagnostics,
        labels.review_note,
    )
    (staging_directory / 'summary.txt').write_text(f'{result}\n', 'utf-8', 'backslashreplace')
    return result
