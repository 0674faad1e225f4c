"""Write the output directory of `evaluate`."""

import json
from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from plinspect_mm.errors import UsageError
from plinspect_mm.evaluation.functional.error_drawing import OUTCOME_BGR
from plinspect_mm.evaluation.offline.results import HEADLINE_METRICS, PAGE_NAME, Evaluation
from plinspect_mm.utils.atomic_write import write_atomically
from plinspect_mm.utils.hashing import hash_bytes, hash_file
from plinspect_mm.visualization.evaluation.tables import Row, list_class_rows, list_image_rows
from plinspect_mm.visualization.evaluation.worst_images import draw_worst_boxes, draw_worst_wires
from plinspect_mm.visualization.overlay import encode_image
from plinspect_mm.visualization.tables import encode_csv

_RECORD_NAME = '.plinspect-evaluate.json'  # the hashes of the files that `evaluate` wrote
_FILE_PATTERNS = (
    'metrics.json', 'images.csv', 'classes.csv', 'differences.csv', PAGE_NAME, 'worst/*.jpg',
)  # fmt: skip


def check_output_directory(directory: Path) -> list[Path]:
    """Return the files of an earlier evaluation in `directory`.

    Raises:
        UsageError: A file that would be replaced was edited, or written by another program.
    """
    if directory.exists() and not directory.is_dir():
        raise UsageError(f'--out must be a directory, got the file {directory}')
    record_path = directory / _RECORD_NAME
    known_hashes = json.loads(record_path.read_bytes()) if record_path.exists() else []
    paths = [path for pattern in _FILE_PATTERNS for path in directory.glob(pattern)]
    for path in paths:
        if hash_file(path) not in known_hashes:
            raise UsageError(
                f'{path} was edited, or evaluate did not write it: move it, or choose another --out'
            )
    return paths


def write_evaluation(evaluation: Evaluation) -> None:
    """Write all files to `evaluation.out`, in place of those of an earlier evaluation."""
    contents, directory = _encode_files(evaluation), evaluation.out
    previous_paths = check_output_directory(directory)
    # Both generations are recorded, so that the directory is still accepted after a kill.
    hashes = [*map(hash_file, previous_paths), *map(hash_bytes, contents.values())]
    for name, content in {_RECORD_NAME: json.dumps(hashes).encode(), **contents}.items():
        with write_atomically(directory / name) as temporary_path:
            temporary_path.write_bytes(content)
    for path in set(previous_paths).difference(directory / name for name in contents):
        path.unlink()


def _encode_files(evaluation: Evaluation) -> dict[str, bytes]:
    contents = {
        'metrics.json': json.dumps(evaluation.metrics, indent=2).encode() + b'\n',
        'images.csv': _encode_rows(list_image_rows(evaluation)),
    }
    if evaluation.differences:
        contents['differences.csv'] = _encode_rows([x._asdict() for x in evaluation.differences])
    if evaluation.boxes:
        contents['classes.csv'] = _encode_rows(list_class_rows(evaluation.boxes))
    table_names = list(contents)

    figures: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for kind, drawings in (
        ('wires', draw_worst_wires(evaluation.wires) if evaluation.wires else ()),
        ('boxes', draw_worst_boxes(evaluation.boxes) if evaluation.boxes else ()),
    ):
        for number, drawing in enumerate(drawings, start=1):
            contents[name := f'worst/{kind}-{number:02}.jpg'] = encode_image('.jpg', drawing.pixels)
            figures[kind].append(drawing._asdict() | {'pixels': None, 'file_name': name})

    source = files(__package__).joinpath('page.html').read_text('utf-8')
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    all_metrics = dict.fromkeys(key for scores in evaluation.scores.values() for key in scores)
    page = template.render(
        evaluation=evaluation,
        headline_rows=evaluation.format_rows(HEADLINE_METRICS),
        all_rows=evaluation.format_rows(all_metrics),
        table_names=table_names,
        figures=figures,
        outcome_colors={name: f'#{bytes(bgr[::-1]).hex()}' for name, bgr in OUTCOME_BGR.items()},
    )
    return contents | {PAGE_NAME: page.encode('utf-8', 'replace')}


def _encode_rows(rows: Sequence[Row]) -> bytes:
    return encode_csv(list(dict.fromkeys(key for row in rows for key in row)), rows)
