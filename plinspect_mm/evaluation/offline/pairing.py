"""Pair the names of predictions with those of labeled images."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from pathlib import PureWindowsPath

from plinspect_mm.errors import UsageError
from plinspect_mm.utils.file_search import IMAGE_SUFFIXES

_EXTENSIONS = re.compile(f'({"|".join(map(re.escape, IMAGE_SUFFIXES))})+$')
_MASK_SUFFIX = re.compile(r'[_.-](mask|gt|label|pred|prediction|seg)$')


def pair_names[Key](image_names: Mapping[int, str], names: Mapping[Key, str]) -> dict[int, Key]:
    """Return the key in `names` for each index in `image_names` that has a counterpart.

    Two paths pair if they have the same stem, and agree in the directories that both sides use.
    Case and extensions are ignored and, if no stem is equal, suffixes such as `_mask`.

    Raises:
        UsageError: A name has several counterparts.
    """
    image_parts = {index: _split_name(name) for index, name in image_names.items()}
    parts = {key: _split_name(name) for key, name in names.items()}
    shared_directories = {x for path in image_parts.values() for x in path[:-1]}
    shared_directories &= {x for path in parts.values() for x in path[:-1]}
    # Where labeled images have equal stems, a counterpart needs a directory that tells them apart.
    common_directories: dict[str, set[str]] = {}
    for *directories, stem in image_parts.values():
        common_directories.setdefault(stem, set(directories)).intersection_update(directories)

    def group_keys[K](paths: Mapping[K, list[str]], strip: bool) -> dict[tuple[str, ...], list[K]]:
        groups = defaultdict(list)
        for key, (*directories, stem) in paths.items():
            stem = _MASK_SUFFIX.sub('', stem) if strip else stem
            groups[*filter(shared_directories.__contains__, directories), stem].append(key)
        return groups

    pairs = {}
    for strip in (False, True):
        groups = group_keys(parts, strip)
        for group, indices in group_keys(image_parts, strip).items():
            if not (keys := groups.get(group)):
                continue
            if len(indices) > 1 or len(keys) > 1:
                raise UsageError(
                    f'Cannot pair the labeled {" and ".join(image_names[x] for x in indices[:2])} '
                    f'with the predicted {" and ".join(names[x] for x in keys[:2])}: give both '
                    'sides the same subdirectories, or pass one subdirectory of each'
                )
            *directories, stem = image_parts.pop(indices[0])
            own_directories, path = set(directories) - common_directories[stem], parts.pop(keys[0])
            if not own_directories or own_directories.intersection(path):
                pairs[indices[0]] = keys[0]
    return pairs


def _split_name(name: str) -> list[str]:
    *directories, file_name = PureWindowsPath(
        unicodedata.normalize('NFC', name).casefold()
    ).parts or ['']
    return [*directories, _EXTENSIONS.sub('', file_name)]
