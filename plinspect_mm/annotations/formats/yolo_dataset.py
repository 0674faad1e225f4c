"""Read a YOLO dataset file such as `data.yaml`, and resolve the images that it lists."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from plinspect_mm.annotations.diagnostics import AnnotationError, Diagnostics
from plinspect_mm.annotations.index import YAML_SUFFIXES, AnnotationIndex, join_path
from plinspect_mm.annotations.parsing import read_bytes, read_lines
from plinspect_mm.errors import UsageError
from plinspect_mm.utils.file_search import IMAGE_SUFFIXES, find_images

DEFAULT_STEMS = ('data', 'dataset')
_SPLIT_BY_KEY = {
    'train': 'train',
    'test': 'test',
    'val': 'val',
    'validation': 'val',
    'valid': 'val',
}


@dataclass(frozen=True)
class YoloDataset:
    """The content of a dataset file.

    Attributes:
        root: The directory that its `path` key resolves to.
        class_names: By class index.
        images: The listed images of each split.
        notices: About entries that could not be resolved as written.
        missing_images: The list file and line of each image that does not exist.
    """

    path: Path
    root: Path
    class_names: dict[int, str]
    has_keypoints: bool
    images: dict[str, frozenset[Path]]
    notices: tuple[str, ...]
    missing_images: tuple[tuple[Path, str], ...]

    def lists_image(self, image_path: Path) -> bool:
        return any(image_path in paths for paths in self.images.values())

    def report_problems(self, index: AnnotationIndex, diagnostics: Diagnostics) -> None:
        for notice in self.notices:
            diagnostics.add_notice(self.path.name, notice)
        for list_path, line in self.missing_images:
            diagnostics.add_failure(index.get_name(list_path), f'skipped {line}: no such image')


def find_datasets(index: AnnotationIndex) -> list[YoloDataset]:
    """Return the dataset file that the user named or, failing that, all those in `index`."""
    if index.source.suffix.lower() in YAML_SUFFIXES:
        if not (dataset := read_dataset(index.source, is_expected=True)):
            raise UsageError(f'{index.source} is not a YOLO dataset file: it has no names or train')
        return [dataset]
    paths = {*index.select_files(*YAML_SUFFIXES), *index.root.glob('*.y*ml')}
    return list(filter(None, map(read_dataset, sorted(paths))))


def read_dataset(path: Path, is_expected: bool = False) -> YoloDataset | None:
    """Return None for a YAML file of another kind.

    Args:
        is_expected: Accept a file that lists splits but no class names, as for any `data.yaml`.

    Raises:
        UsageError: If the file is invalid. Without its names and splits, no label can be used.
    """
    is_expected |= path.stem in DEFAULT_STEMS
    keys = {'names', *_SPLIT_BY_KEY} if is_expected else {'names'}
    try:
        content = read_bytes(path)
        if not is_expected and b'names' not in content.replace(b'\0', b''):
            return None
        # BaseLoader keeps every value as text: a class may be named `no` or `10`.
        document = yaml.load(content, yaml.BaseLoader)
        if not isinstance(document, dict) or not document.keys() & keys:
            return None
        return _parse_dataset(path, document)
    except yaml.reader.ReaderError as error:
        raise UsageError(f'{path}: the encoding is not UTF-8: save the file as UTF-8') from error
    except (yaml.YAMLError, AnnotationError) as error:
        raise UsageError(f'{path}: {" ".join(str(error).split())}') from error


def _parse_dataset(path: Path, document: dict[str, Any]) -> YoloDataset:
    entries = [
        (split, entry)
        for key, split in _SPLIT_BY_KEY.items()
        for entry in _parse_paths(document, key)
    ]
    declared_root = next(iter(_parse_paths(document, 'path')), '')
    roots = _list_root_candidates(path, declared_root)
    # Prefer the root under which most entries exist as written.
    root = max(roots, key=lambda root: sum(join_path(root, x).exists() for _, x in entries))
    if not root.is_dir():
        root = path.parent
    notices, missing_images = [], []
    if declared_root and root == path.parent != roots[0]:
        notices.append(f"path: {declared_root} has no images, so the file's directory was used")

    images: dict[str, set[Path]] = {split: set() for split in _SPLIT_BY_KEY.values()}
    for split, entry in entries:
        if not (target := _resolve_path(entry, [root])):
            notices.append(f'{split}: {entry} does not exist under {root}')
        elif target.is_dir():
            images[split].update(find_images(target))
        elif target.suffix.lower() in IMAGE_SUFFIXES:
            images[split].add(target)
        else:
            for line, image_path in read_image_list(target, root):
                if image_path:
                    images[split].add(image_path)
                else:
                    missing_images.append((target, line))
    return YoloDataset(
        path,
        root,
        _parse_class_names(document),
        'kpt_shape' in document,
        {split: frozenset(paths) for split, paths in images.items()},
        tuple(notices),
        tuple(missing_images),
    )


def read_image_list(path: Path, root: Path) -> Iterator[tuple[str, Path | None]]:
    """Yield each line of a list file such as `train.txt` with its image, or None if missing."""
    try:
        lines = read_lines(path)
    except AnnotationError as error:
        raise UsageError(f'{path}: {error}') from error
    for line in filter(None, lines):
        image_path = _resolve_path(line, [path.parent, root, Path.cwd()])
        yield (
            line,
            image_path if image_path and image_path.suffix.lower() in IMAGE_SUFFIXES else None,
        )


def _parse_paths(document: dict[str, Any], key: str) -> list[str]:
    value = document.get(key) or []
    paths = [value] if isinstance(value, str) else value
    if not isinstance(paths, list) or not all(isinstance(path, str) for path in paths):
        raise AnnotationError(f'{key} must be a path or a list of paths, got {value}')
    return [path for path in paths if path not in ('', 'null', '~')]


def _parse_class_names(document: dict[str, Any]) -> dict[int, str]:
    names = document.get('names') or []
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict) or not all(
        key.isdecimal() and isinstance(name, str) for key, name in names.items()
    ):
        raise AnnotationError(f'names must be a list, or a mapping from class indices, got {names}')
    return {int(key): name for key, name in names.items()}


def _list_root_candidates(path: Path, declared_root: str) -> list[Path]:
    """Return the directories that the `path` key may mean.

    Ultralytics resolves a relative one against the working directory or its `datasets` directory,
    neither of which the file records. So the file's own directory is tried as well, and first.
    """
    if not declared_root:
        return [path.parent]
    bases = [path.parent, Path.cwd(), path.parent.parent]
    bases += [base / 'datasets' for base in bases]
    return [*(join_path(base, declared_root) for base in bases), path.parent]


def _resolve_path(declared_path: str, directories: Sequence[Path]) -> Path | None:
    """Return the first existing path under `directories`.

    Leading components are dropped if necessary. Roboflow writes `../train/images` for a directory
    beside the file, and absolute paths are stale once a dataset has moved.
    """
    declared = PureWindowsPath(declared_path)
    parts = declared.parts
    # At least two components stay, so that `val/images` does not resolve to all of `images`.
    suffixes = ['/'.join(parts[start:]) for start in range(1, len(parts) - 1)]
    if len(parts) > 1 and (declared.anchor or parts[0] == '..'):
        suffixes.append(parts[-1])
    for relative_path in (declared_path, *suffixes):
        for directory in directories:
            if (path := join_path(directory, relative_path)).exists():
                return path
    return None
