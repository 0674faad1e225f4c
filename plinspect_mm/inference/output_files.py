"""The names of output files, and the rule that an edited one is never overwritten."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path, PurePosixPath

from plinspect_mm.inference.atomic_directory import AtomicDirectory, FileChange
from plinspect_mm.structures.prediction import Record
from plinspect_mm.utils.hashing import hash_bytes
from plinspect_mm.utils.notices import print_notice

# The record key of each file of an image, with its directory and suffix.
OUTPUT_TYPES = {
    'mask': ('masks', '.png'),
    'overlay': ('overlays', '.jpg'),
    'thumbnail': ('thumbnails', '.jpg'),
    'labelme': ('labelme', '.json'),
}
CROP_DIRECTORY, VIDEO_DIRECTORY = 'crops', 'videos'
VIDEO_SUFFIX = '.annotated.mp4'
_ALTERNATIVE_NAME = re.compile(r'[a-z]+-new(?:-(\d+))?/')


def get_default_names(stem: str) -> dict[str, str]:
    """Return the path of each output of an image, relative to the output directory."""
    return {key: f'{parent}/{stem}{suffix}' for key, (parent, suffix) in OUTPUT_TYPES.items()}


def get_stem(record: Record) -> str:
    """Return the part of the file names that the outputs of `record` have in common."""
    return record['mask'].partition('/')[2].removesuffix('.png')


def is_labelme_directory(name: str) -> bool:
    """Return whether `name` is `labelme` or one of its alternatives."""
    return bool(re.fullmatch(r'labelme(-new(-\d+)?)?', name))


def list_crop_names(record: Record) -> list[str]:
    """Return the paths of the defect crops of `record`, relative to the output directory."""
    return [fitting['crop'] for fitting in record.get('fittings', ()) if 'crop' in fitting]


def iterate_names(default_name: str) -> Iterator[str]:
    """Yield `default_name` and then its alternatives, which have the same depth.

    For example `findings-new.csv`, `findings-new-2.csv`, or `masks-new/a.png`.
    """
    yield default_name
    head, separator, tail = default_name.partition('/' if '/' in default_name else '.')
    for number in count(1):
        yield f'{head}-new{f"-{number}" if number > 1 else ""}{separator}{tail}'


def list_used_names(record: Record, key: str) -> list[str]:
    """Return the current name of the output `key`, after those of its edited predecessors."""
    match = _ALTERNATIVE_NAME.match(record[key])
    edited_count = int(match[1] or 1) if match else 0
    names = iterate_names(get_default_names(get_stem(record))[key])
    return [*islice(names, edited_count), record[key]]


def list_output_names(record: Record) -> list[str]:
    """Return the paths of all files of `record`, including the edited predecessors."""
    keys = OUTPUT_TYPES.keys() & record.keys()
    return [name for key in keys for name in list_used_names(record, key)] + list_crop_names(record)


def assign_stems(directory: Path, names: Sequence[str], used_stems: Sequence[str]) -> list[str]:
    """Return a stem for each image name, with `-2`, `-3`… if the stem or a file is in use."""
    used_keys = set(map(_normalize_stem, used_stems))
    stems: dict[int, str] = {}
    for number in count(1):  # by rounds, so that an image named `a-2` keeps that stem
        if not (pending := [index for index in range(len(names)) if index not in stems]):
            break
        for index in pending:
            stem = str(PurePosixPath(names[index]).with_suffix(''))
            stem += f'-{number}' if number > 1 else ''
            if _normalize_stem(stem) not in used_keys and not has_outputs(directory, stem):
                stems[index] = stem
                used_keys.add(_normalize_stem(stem))
    return [stems[index] for index in range(len(names))]


def has_outputs(directory: Path, stem: str) -> bool:
    """Return whether any default output name of `stem` exists in `directory`."""
    return any((directory / name).exists() for name in get_default_names(stem).values())


def _normalize_stem(stem: str) -> str:
    """Return the key under which macOS and Windows compare file names."""
    return unicodedata.normalize('NFC', stem).casefold()


@dataclass(frozen=True)
class OutputFile:
    """Where an output was last written, and the hash of what was written, if that is known."""

    name: str
    checksum: str | None


def plan_write(
    directory: AtomicDirectory, default_name: str, previous: OutputFile | None, content: bytes
) -> tuple[OutputFile, list[FileChange]]:
    """Choose the first name for `content` that is not an edited or foreign file.

    Returns:
        The output's new state, and the changes that write it. If `content` is what was last
        written, there is no change, even if that file has been edited.
    """
    checksum = hash_bytes(content)
    previous_checksum = previous.checksum if previous else None
    if (
        previous
        and checksum == previous_checksum
        and all((directory.path / name).exists() for name in {default_name, previous.name})
    ):
        return previous, []
    for name in iterate_names(default_name):
        existing_hash = directory.hash_existing(name)
        if existing_hash in (None, previous_checksum, checksum):
            break
    changes = [] if existing_hash == checksum else [FileChange(name, content, existing_hash)]
    if previous and previous.name != name:
        changes.append(FileChange(previous.name, None, previous_checksum))
    return OutputFile(name, checksum), changes


def plan_crop_writes(
    record: Record, previous: Record | None, crops: Mapping[int, bytes]
) -> tuple[list[Record], list[FileChange]]:
    """Return the fittings of `record` with their `crop`, and the changes that update those files.

    A crop is named after its hash, so an edited one is neither overwritten nor deleted.

    Args:
        crops: The new JPEG files, by index in `fittings`.
    """
    fittings, contents = list(record['fittings']), {}
    for index, content in crops.items():
        name = f'{CROP_DIRECTORY}/{get_stem(record)}/{hash_bytes(content)}.jpg'
        fittings[index], contents[name] = fittings[index] | {'crop': name}, content
    obsolete_names = {*list_crop_names(previous or {})} - {*list_crop_names({'fittings': fittings})}
    return fittings, [
        *(FileChange(name, content, None) for name, content in contents.items()),
        *(FileChange(name, None, PurePosixPath(name).stem) for name in sorted(obsolete_names)),
    ]


def print_edit_notice(directory: Path, edited_name: str, current_name: str) -> None:
    """Report that the file `edited_name` is kept, and where the current results are."""
    message = 'left as it is: it was edited, or plinspect did not write it'
    if current_name != edited_name:
        message += f'. The current results are in {current_name}'
    print_notice(directory / edited_name, message)
