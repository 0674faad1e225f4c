"""Unify, select and characterize the classes of a set of annotated images."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from plinspect_mm.annotations.annotated_image import IGNORE_CLASS, AnnotatedImage, Annotation
from plinspect_mm.annotations.diagnostics import Diagnostics
from plinspect_mm.errors import UsageError
from plinspect_mm.structures.class_names import is_wire_name, normalize_class_name

_MIN_LINE_ASPECT_RATIO = 40


def group_by_class(images: Iterable[AnnotatedImage]) -> dict[str, list[Annotation]]:
    """Return the annotations of each class, sorted by class name."""
    labels_by_class = defaultdict(list)
    for image in images:
        for label in image.labels:
            labels_by_class[label.name].append(label)
    labels_by_class.pop(IGNORE_CLASS, None)
    return dict(sorted(labels_by_class.items()))


def is_line_class(labels: Sequence[Annotation]) -> bool:
    """Return whether the annotations of one class outline wires or similar thin objects."""
    if any(label.kind == 'box' for label in labels):
        return False
    if is_wire_name(labels[0].name) or any(label.kind == 'line' for label in labels):
        return True
    # For a thin strip, perimeter² / (4 × area) approximates length / width.
    ratios = [label.shape.length**2 / (4 * label.shape.area or 1) for label in labels]
    return statistics.median(ratios) > _MIN_LINE_ASPECT_RATIO


def unify_class_names(
    images: Sequence[AnnotatedImage], diagnostics: Diagnostics
) -> list[AnnotatedImage]:
    """Give names that differ only in case or outer whitespace their most common spelling."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for name, count in Counter(label.name for image in images for label in image.labels).items():
        spellings[normalize_class_name(name)][name] = count
    new_names: dict[str, str] = {}
    for counts in spellings.values():
        name = counts.most_common(1)[0][0].strip().replace('\N{NO-BREAK SPACE}', ' ')
        new_names |= {spelling: name for spelling in counts if spelling != name}
        if len(counts) > 1:
            variants = ', '.join(map(repr, counts))
            diagnostics.add_notice('Classes', f'{variants} are one class, {name!r}')

    def rename(label: Annotation) -> Annotation:
        return replace(label, name=new_names[label.name]) if label.name in new_names else label

    return [replace(image, labels=tuple(map(rename, image.labels))) for image in images]


def select_classes(images: Sequence[AnnotatedImage], names: Sequence[str]) -> list[AnnotatedImage]:
    """Keep only the classes in `names`, or all classes if it is empty.

    Raises:
        UsageError: If there is no annotation at all, or none of a requested class.
    """
    available = {normalize_class_name(name): name for name in group_by_class(images)}
    if not available:
        raise UsageError('No usable annotations were found')
    if not names:
        return list(images)
    selected = {IGNORE_CLASS}
    for name in names:
        if (key := normalize_class_name(name)) not in available:
            raise UsageError(
                f'--classes names {name!r}, which no annotation has. '
                f'The classes are {", ".join(available.values())}'
            )
        selected.add(available[key])
    return [
        replace(image, labels=tuple(label for label in image.labels if label.name in selected))
        for image in images
    ]


def resolve_ignored_regions(
    image: AnnotatedImage, classes: Collection[str], are_wires: bool, diagnostics: Diagnostics
) -> AnnotatedImage:
    """Express crowd flags and `IGNORE_CLASS` regions in the terms of the model to be trained.

    Args:
        classes: The classes that the model learns.
        are_wires: Whether it is a wire model. Those have no ignored regions.
    """
    labels, is_complete = [], image.is_complete
    for label in image.labels:
        message = None
        if label.name == IGNORE_CLASS and are_wires:
            message = f'skipped an {IGNORE_CLASS} region, which a wire model sees as background'
            is_complete = False
        elif label.name == IGNORE_CLASS:
            message = f'wrote an {IGNORE_CLASS} region as an ignored region of each class'
            labels += [replace(label, name=name, crowd=True) for name in classes]
        elif label.crowd and are_wires and label.name in classes:
            message = f'a {label.name!r} flagged as crowd or ignored counts as wire'
            labels.append(replace(label, crowd=False))
        else:
            if label.crowd and label.name in classes:
                message = f'a crowd, difficult or ignored {label.name!r} is an ignored region'
            labels.append(label)
        if message:
            diagnostics.add_image_notice(image, message)
    return replace(image, labels=tuple(labels), is_complete=is_complete)


def drop_false_negatives(
    images: Iterable[AnnotatedImage], classes: Collection[str], diagnostics: Diagnostics
) -> list[AnnotatedImage]:
    """Leave out the images that lost an annotation and have no object of `classes` left."""
    kept = []
    for image in images:
        if image.is_complete or any(x.name in classes and not x.crowd for x in image.labels):
            kept.append(image)
        else:
            message = 'skipped: an annotation was unusable, so the image may not be a negative'
            diagnostics.add_image_notice(image, message)
    return kept
