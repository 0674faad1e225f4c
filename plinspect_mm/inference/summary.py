"""The result of `run`, `fit` and `demo`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from plinspect_mm.inference.sources import SkippedFiles
from plinspect_mm.structures.class_names import select_defect_classes
from plinspect_mm.structures.prediction import (
    KINDS,
    Kind,
    Record,
    get_defect_classes,
    get_uninspected_kinds,
)
from plinspect_mm.utils.notices import format_count


@dataclass(frozen=True)
class Summary:
    """The result of one call. Its string is the command's output.

    Attributes:
        records: One record per input file, in order. Identical files have the same `id` and
            findings, and count once in the totals. So does an object that several frames show.
        results_file: The path of `results.jsonl`, which also has the records of earlier calls.
        seconds: The duration of the call.
        skipped: The files that were found and not inspected.
        videos: The MP4 files of `save_video`.
    """

    records: list[Record]
    results_file: Path
    seconds: float
    skipped: SkippedFiles
    videos: Sequence[Path] = ()

    @property
    def failed(self) -> list[Record]:
        """The records that have an `error`."""
        return [record for record in self.records if 'error' in record]

    def __str__(self) -> str:
        records = list({record['id']: record for record in self.records}.values())
        succeeded = [record for record in records if 'error' not in record]
        totals = [f'{format_count(len(records), "image")} ({len(self.failed)} failed)']
        for kind in KINDS:
            if succeeded and all(kind in get_uninspected_kinds(record) for record in succeeded):
                totals.append(f'{kind} not inspected')
            else:
                totals.append(
                    format_count(len(_list_objects(succeeded, kind)), kind.removesuffix('s'))
                )
        lines = [f'{", ".join(totals)} in {self.seconds:.1f} s: {self.results_file}']
        defect_labels = [
            label
            for record, fitting in _list_objects(succeeded, 'fittings')
            for label in select_defect_classes([fitting['label']], get_defect_classes(record))
        ]
        if counts := Counter(defect_labels).most_common():
            lines.append(f'Defects: {", ".join(f"{count} {label}" for label, count in counts)}')
        lines += [f'Saved {path}' for path in self.videos]
        if copy_count := len(self.records) - len(records):
            duplicates = format_count(copy_count, 'duplicate file')
            lines.append(f'Skipped {duplicates}: see `copies` in the records')
        return '\n'.join([*lines, *self.skipped.format_lines()])


def _list_objects(records: Sequence[Record], kind: Kind) -> list[tuple[Record, Record]]:
    """Return one entry of `kind` for each object, with its record."""
    objects = {
        entry.get('object_id', (record['id'], index)): (record, entry)
        for record in records
        for index, entry in enumerate(record[kind])
    }
    return list(objects.values())
