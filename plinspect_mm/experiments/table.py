"""Select the columns of a comparison, and format its rows as a Markdown table."""

import math
import statistics
from collections.abc import Mapping, Sequence

type Scores = Mapping[str, float]

_WIRE_COLUMNS = ('DSC', 'TPR', 'FDR', 'precision', 'accuracy', 'quality')
_COCO_COLUMNS = {
    'coco/bbox_mAP': 'AP',
    'coco/bbox_mAP_50': 'AP50',
    'coco/bbox_mAP_s': 'AP small',
    'coco/bbox_mAP_m': 'AP medium',
    'coco/bbox_mAP_l': 'AP large',
}


def get_score_columns(scores: Scores) -> dict[str, float]:
    """Return the COCO or wire metrics by column name, in percent. Others are unchanged."""
    if 'wire/DSC' in scores:
        return {name: scores[f'wire/{name}'] for name in _WIRE_COLUMNS}
    if 'coco/bbox_mAP' not in scores:
        return dict(scores)
    per_class = {
        key: 'AP ' + key.removeprefix('coco/').removesuffix('_precision')
        for key in scores
        if key.endswith('_precision')
    }
    # A size range or a class without annotations has a score of -1 or NaN.
    column_names = (_COCO_COLUMNS | per_class).items()
    return {name: 100 * scores[key] for key, name in column_names if scores[key] >= 0}


def format_table(rows: Mapping[str, Sequence[Scores]]) -> str:
    """Format one row per config, with the mean ± standard deviation over its seeds."""
    columns = list(dict.fromkeys(name for runs in rows.values() for run in runs for name in run))
    lines = [['Config', *map(_escape_markdown, columns)], ['---', *['--:'] * len(columns)]]
    for row, runs in rows.items():
        cells = [_format_cell([run[name] for run in runs if name in run]) for name in columns]
        lines.append([_escape_markdown(row), *cells])
    return ''.join(f'| {" | ".join(line)} |\n' for line in lines)


def _format_cell(values: list[float]) -> str:
    if not values or not all(map(math.isfinite, values)):
        return ''
    mean = statistics.mean(values)
    if len(values) > 1:
        return f'{mean:.1f} ± {statistics.stdev(values):.1f}'
    return f'{mean:.1f}' if mean >= 10 or math.isclose(mean, round(mean, 1)) else f'{mean:.2f}'


def _escape_markdown(name: str) -> str:
    """Escape a user's class or file name, so that it is not read as markup."""
    escaped = name.translate({ord(character): f'\\{character}' for character in '\\|<>[]*`&'})
    return ' '.join(escaped.split())
