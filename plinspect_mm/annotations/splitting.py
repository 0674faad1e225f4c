"""Assign images to training and validation without leaking related images between them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache, partial

import numpy as np

from plinspect_mm.annotations import grouping
from plinspect_mm.annotations.annotated_image import AnnotatedImage
from plinspect_mm.annotations.diagnostics import Diagnostics
from plinspect_mm.annotations.grouping import ImageFeatures
from plinspect_mm.errors import UsageError

_CANDIDATE_COUNT = 100
# The largest camera number step, seconds and meters between linked images; 0 links nothing.
# The first row groups whole flights. The later ones divide a flight that must be cut.
_LINK_LIMITS = ((5, 300, 50), (1, 20, 50), (0, 20, 50), (0, 0, 50), (0, 5, 10), (0, 0, 0))


class _ImageGrouper:
    """Groups images as coarsely as still allows a validation set."""

    def __init__(self, features: Sequence[ImageFeatures], flight_pattern: str | None) -> None:
        self._features = features
        self._find_groups = partial(grouping.find_groups, len(features))
        self._link_positions = cache(partial(grouping.link_positions, features))
        self._duplicates = [grouping.link_copies(features), grouping.link_near_duplicates(features)]
        self._flights = grouping.link_named_flights(features, flight_pattern)
        self._has_flight_pattern = bool(flight_pattern)

    def group_images(self, indices: np.ndarray, max_fraction: float) -> tuple[np.ndarray, bool]:
        """Return the group of each of `indices`, and whether a flight had to be divided.

        Only a group with over `max_fraction` of the images is divided. Duplicates never are, nor
        is a named flight, unless it is the only one and no `flight_pattern` was given.
        """
        fixed_links = [*self._duplicates, self._flights]
        flights = self._find_groups(*fixed_links, *self._link_metadata(*_LINK_LIMITS[0]))[indices]
        max_size = round(max_fraction * len(indices), 6)
        is_in_largest = flights == np.bincount(flights).argmax()
        if is_in_largest.sum() <= max_size:
            return flights, False
        if not self._has_flight_pattern and not np.ptp(self._find_groups(*fixed_links)[indices]):
            fixed_links = self._duplicates
        for limits in _LINK_LIMITS[1:]:
            parts = self._find_groups(*fixed_links, *self._link_metadata(*limits))[indices]
            if np.bincount(parts[is_in_largest]).max() <= max_size:
                break
        is_divided = bool(np.ptp(parts[is_in_largest]))
        return np.where(is_in_largest, parts + len(self._features), flights), is_divided

    def _link_metadata(self, max_step: int, max_seconds: int, max_meters: int) -> list[np.ndarray]:
        links = [self._link_positions(max_meters)] if max_meters else []
        if max_step:
            links.append(grouping.link_camera_numbers(self._features, max_step))
        if max_seconds:
            links.append(grouping.link_capture_times(self._features, max_seconds))
        return links


def split_images(
    images: Sequence[AnnotatedImage],
    features: Sequence[ImageFeatures],
    val_fraction: float,
    flight_pattern: str | None,
    rng: np.random.Generator,
    diagnostics: Diagnostics,
) -> tuple[list[AnnotatedImage], str]:
    """Give every image a split. An image that is in `val` or `test` stays there.

    Args:
        features: One for each of `images`.
        val_fraction: The fraction of the other images to validate on, if no image is in `val`.
        flight_pattern: A regular expression for the part of an image's name that is its flight.

    Returns:
        The images with their splits, and a description of the method.
    """
    grouper = _ImageGrouper(features, flight_pattern)
    max_fraction = 1 - val_fraction / 3
    given_splits = {image.split for image in images} - {None}
    splits = [image.split or 'train' for image in images]
    train_indices = np.flatnonzero([split == 'train' for split in splits])
    held_out = [image for image in images if image.split in ('val', 'test')]
    for image in images:
        if held_out and image.split is None:
            directory = image.name.rpartition('/')[0] or '.'
            diagnostics.add_notice(directory, 'an image is in no split: added it to train')

    method = 'kept as given'
    if not len(train_indices):
        diagnostics.add_notice(
            'Split',
            'all images are held out, so there is nothing to train on. To split them anew, pass '
            "the split's own directory or file",
        )
    elif 'val' not in given_splits:  # the test set is not for selecting checkpoints
        groups, is_divided = grouper.group_images(train_indices, max_fraction)
        if is_divided:
            groups = _number_in_capture_order(groups, [features[i] for i in train_indices.tolist()])
            diagnostics.add_notice(
                'Split',
                'nearly all images seem to be from one flight or site, so val is a contiguous '
                'block of them. Scores will be higher than on a new flight',
            )
        train_images = [images[index] for index in train_indices.tolist()]
        is_val = _draw_validation_set(train_images, groups, val_fraction, is_divided, rng)
        for index in train_indices[is_val]:
            splits[index] = 'val'
        method = f'drawn from {len(set(groups))} groups of related images'
        if is_divided:
            method = 'drawn as contiguous blocks'
        if held_out:
            method = 'test as given, and val drawn from train'

    if held_out:
        groups = grouper.group_images(np.arange(len(images)), max_fraction)[0]
        _report_leaks(images, splits, groups.tolist(), diagnostics)
    return [replace(x, split=split) for x, split in zip(images, splits, strict=True)], method


def _number_in_capture_order(groups: np.ndarray, features: Sequence[ImageFeatures]) -> np.ndarray:
    """Renumber `groups` by the capture time, and then the name, of their first images."""

    def get_sort_key(index: int) -> tuple[datetime, str]:
        padded_name = re.sub(r'\d+', lambda digits: digits[0].zfill(20), features[index].name)
        return features[index].capture_time or datetime.min, padded_name

    ordered_groups = dict.fromkeys(groups[sorted(range(len(groups)), key=get_sort_key)])
    ranks = {group: rank for rank, group in enumerate(ordered_groups)}
    return np.array([ranks[group] for group in groups])


def _draw_validation_set(
    images: Sequence[AnnotatedImage],
    groups: np.ndarray,
    val_fraction: float,
    is_contiguous: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return which images to validate on.

    Of several random candidates, it takes the one closest to `val_fraction` of the images and of
    each class. With `is_contiguous`, each candidate is a range of group numbers.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    if not groups.any():
        raise UsageError(
            f'The images to train on ({len(images)}) cannot be split: that needs at least two that '
            'are neither duplicates nor of one named flight'
        )
    classes = sorted({label.name for image in images for label in image.labels})
    counts = np.zeros((groups.max() + 1, 1 + len(classes)))  # images, then objects by class
    for group, image in zip(groups, images, strict=True):
        class_counts = Counter(label.name for label in image.labels)
        counts[group] += [1, *(class_counts[name] for name in classes)]
    fractions = counts / counts.sum(axis=0)

    def draw_candidate() -> np.ndarray:
        order = rng.permutation(len(fractions))
        if is_contiguous:
            order = np.arange(order[0], len(order))
        cumulative = fractions[order[: len(fractions) - 1], 0].cumsum()
        return order[: np.abs(cumulative - val_fraction).argmin() + 1]

    def compute_cost(candidate: np.ndarray) -> float:
        held_out = fractions[candidate].sum(axis=0)
        absent_class_cost = np.isclose(held_out, 1).sum() + 0.1 * (held_out == 0).sum()
        errors = np.abs(held_out - val_fraction)
        return 3 * errors[0] + errors.mean() + absent_class_cost

    return np.isin(
        groups, min((draw_candidate() for _ in range(_CANDIDATE_COUNT)), key=compute_cost)
    )


def _report_leaks(
    images: Sequence[AnnotatedImage],
    splits: Sequence[str],
    groups: Sequence[int],
    diagnostics: Diagnostics,
) -> None:
    """Report each image of a given `val` or `test` set whose group has an image in `train`."""
    rows = list(zip(images, splits, groups, strict=True))
    train_names = {group: image.name for image, split, group in rows if split == 'train'}
    for image, _, group in rows:
        if image.split in ('val', 'test') and group in train_names:
            message = (
                f'leak: a duplicate, or the same flight or site, is in train ({train_names[group]})'
            )
            diagnostics.add_notice(image.name, message)
