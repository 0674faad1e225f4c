"""List the files of an annotated directory, and pair annotation files with images."""

import copy
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from typing import Self

from plinspect_mm.annotations.annotated_image import AnnotatedImage, Annotation
from plinspect_mm.annotations.diagnostics import AnnotationError
from plinspect_mm.annotations.split_names import find_split_names
from plinspect_mm.utils.file_search import IMAGE_SUFFIXES, find_files

CONVERSION_RECORD = '.plinspect-convert.json'  # marks a directory that `convert` wrote
YAML_SUFFIXES = ('.yaml', '.yml')
ANNOTATION_DIRECTORIES = frozenset(
    {'mask', 'masks', 'labels', 'annotations', 'gt', 'outlines', 'segmentationclass'}
)
_IMAGE_DIRECTORIES = frozenset({'images', 'image', 'imgs', 'img', 'jpegimages', 'photos'})


class AnnotationIndex:
    """The annotation files and images that a path refers to.

    Args:
        source: A directory, one annotation file, or a YOLO dataset file.
        scratch_directory: Where readers extract images that are embedded in annotation files.

    Attributes:
        root: The directory that names are relative to. If `source` is (in) a directory such as
            `labels`, this is its parent, and images are also searched in its siblings.
        files: The candidates for annotation files.
        images: The image files, sorted.
    """

    def __init__(self, source: Path, scratch_directory: Path) -> None:
        self.source, self.scratch_directory = source, scratch_directory
        root = source if source.is_dir() else source.parent
        converted = [record.parent for record in root.glob(f'*/**/{CONVERSION_RECORD}')]
        files = [path for path in find_files(root) if not any(map(path.is_relative_to, converted))]
        sibling_files = []
        if _normalize(root.name) in ANNOTATION_DIRECTORIES:
            root = root.parent
            siblings = list(filter(Path.is_dir, root.iterdir()))
            split_names = find_split_names(sibling.name for sibling in siblings)
            for sibling in siblings:
                if _normalize(sibling.name) in _IMAGE_DIRECTORIES or sibling.name in split_names:
                    sibling_files += find_files(sibling)
        images = [path for path in files + sibling_files if path.suffix.lower() in IMAGE_SUFFIXES]
        is_single_file = source.is_file() and source.suffix.lower() not in YAML_SUFFIXES
        self._set_files(root, [source] if is_single_file else files, images)

    def _set_files(self, root: Path, files: Iterable[Path], images: Iterable[Path]) -> None:
        self.root, self.files, self.images = root, sorted(set(files)), sorted(set(images))
        self._images_by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in self.images:
            self._images_by_stem[_normalize(path.stem)].append(path)
        directories = {path.parent for path in self.files + self.images}
        names = {name for directory in directories for name in self._get_parts(directory)}
        # A JSON file that is not named after an image may be a COCO file named after its split.
        names |= {path.stem for path in self.select_files('.json') if not self.has_image(path)}
        self._split_names = find_split_names(names)

    def replace_files(self, root: Path, files: Iterable[Path], images: Iterable[Path]) -> Self:
        """Return a copy of the index with other contents."""
        index = copy.copy(self)
        index._set_files(root, files, images)
        return index

    def select_files(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def get_name(self, path: Path) -> str:
        """Return `path` without the leading components that it shares with `root`."""
        return '/'.join(self._get_parts(path))

    def get_split(self, path: Path) -> str | None:
        """Return the split that the directories of `path` denote, if any."""
        names = self._get_parts(path)[:-1]
        return next((self._split_names[name] for name in names if name in self._split_names), None)

    def get_file_split(self, path: Path) -> str | None:
        """Return the split of a file that lists many images, by its name or its directories."""
        return self._split_names.get(path.stem) or self.get_split(path)

    def get_pairing_key(self, path: Path) -> tuple[str, ...]:
        """Return a key that is equal for `train/images/a.jpg` and `train/labels/a.txt`."""
        names = map(_normalize, self._get_parts(path)[:-1])
        generic_names = ANNOTATION_DIRECTORIES | _IMAGE_DIRECTORIES
        return tuple(name for name in names if name not in generic_names)

    def has_image(self, path: Path) -> bool:
        """Return whether any image has the stem of `path`."""
        return _normalize(path.stem) in self._images_by_stem

    def create_image(
        self,
        image_path: Path,
        annotation_path: Path,
        labels: Iterable[Annotation],
        size_wh: tuple[int, int] | None,
        is_complete: bool = True,
    ) -> AnnotatedImage:
        """Return the record of an image, with the name and split that its paths imply."""
        return AnnotatedImage(
            image_path,
            self.get_name(image_path),
            tuple(labels),
            size_wh,
            self.get_split(image_path) or self.get_split(annotation_path),
            self.get_name(annotation_path),
            is_complete,
        )

    def find_image(self, annotation_path: Path, declared_path: str | None = None) -> Path | None:
        """Return the image of a per-image annotation file.

        An image with the file's stem takes precedence over `declared_path`, which is stale after
        both files were renamed.

        Raises:
            AnnotationError: If several images match equally well.
        """
        declared_path = (declared_path or '').strip()
        direct = resolve_image_path(annotation_path.parent, declared_path)
        if direct and direct.stem == annotation_path.stem:
            return direct
        key = self.get_pairing_key(annotation_path)
        same_stem = self._images_by_stem.get(_normalize(annotation_path.stem), ())
        if paired := [path for path in same_stem if self.get_pairing_key(path) == key]:
            suffix = PureWindowsPath(declared_path).suffix.lower()
            return _get_only([path for path in paired if path.suffix.lower() == suffix] or paired)
        return self.find_declared_image(annotation_path, declared_path) if declared_path else None

    def find_declared_image(self, annotation_path: Path, declared_path: str) -> Path | None:
        """Return the image at a path that may be stale, from Windows, or without its suffix.

        Raises:
            AnnotationError: If several images match equally well.
        """
        if direct := resolve_image_path(annotation_path.parent, declared_path):
            return direct
        declared = PureWindowsPath(declared_path)
        stem = declared.stem if declared.suffix.lower() in IMAGE_SUFFIXES else declared.name
        reversed_parts = [_normalize(part) for part in reversed(declared.parts)]

        def score_match(path: Path) -> tuple[int, int]:
            suffix_length = _count_common(reversed_parts, map(_normalize, reversed(path.parts)))
            return suffix_length, _count_common(path.parts, annotation_path.parts)

        # An image in another split is a different image, whatever its name.
        split = self.get_file_split(annotation_path)
        scores = {
            path: score_match(path)
            for path in self._images_by_stem.get(_normalize(stem), ())
            if not split or self.get_split(path) in (split, None)
        }
        if not scores:
            return None
        best_score = max(scores.values())
        return _get_only([path for path, score in scores.items() if score == best_score])

    def _get_parts(self, path: Path) -> tuple[str, ...]:
        return path.parts[max(_count_common(path.parts, self.root.parts), 1) :]


def join_path(directory: Path, declared_path: str) -> Path:
    """Return `directory / declared_path`, normalized. Backslashes are separators too."""
    return Path(os.path.normpath(directory / declared_path.replace('\\', '/')))


def resolve_image_path(directory: Path, declared_path: str) -> Path | None:
    """Return `join_path(directory, declared_path)` if that is an image file."""
    path = join_path(directory, declared_path)
    return path if path.suffix.lower() in IMAGE_SUFFIXES and path.is_file() else None


def require_image(image_path: Path | None) -> Path:
    if image_path is None:
        raise AnnotationError('its image was not found')
    return image_path


def _normalize(name: str) -> str:
    return unicodedata.normalize('NFC', name).casefold()


def _count_common(first: Iterable[str], second: Iterable[str]) -> int:
    """Return the length of the common prefix."""
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))))


def _get_only(paths: list[Path]) -> Path:
    if len(paths) > 1:
        raise AnnotationError(f'its image could be {paths[0]} or {paths[1]}')
    return paths[0]
