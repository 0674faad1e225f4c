"""Align text in columns."""

from collections.abc import Sequence


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Return rows of equal length as lines, with the first column flush left and the rest right."""
    first_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return '\n'.join(
        '  '.join([first.ljust(first_width), *map(str.rjust, cells, widths, strict=True)]).rstrip()
        for first, *cells in rows
    )
