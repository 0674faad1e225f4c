"""Collect notices about what was repaired, reinterpreted or skipped."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from plinspect_mm.annotations.annotated_image import AnnotatedImage
from plinspect_mm.errors import BadImageError, UsageError

_MAX_REPORTED_LINES = 20


class AnnotationError(UsageError):
    """An annotation file, or one entry in it, is invalid. The caller adds the file name."""


class Diagnostics:
    """Notices, each of which names its file. Identical notices are counted, not repeated."""

    def __init__(self) -> None:
        self._notices: Counter[str] = Counter()
        self._errors: set[str] = set()
        self.failures = 0  # files and annotations that could not be read

    @property
    def lines(self) -> list[str]:
        return list(map(self._format_notice, self._notices))

    def add_notice(self, file: Path | str, message: str) -> None:
        self._notices[f'{file}: {message}'] += 1

    def add_image_notice(self, image: AnnotatedImage, message: str) -> None:
        """Add a notice that names both the image and its annotation file."""
        suffix = f' ({image.annotation_file})' if image.annotation_file else ''
        self.add_notice(image.name, message + suffix)

    def add_failure(self, file: Path | str, message: str) -> None:
        self.add_notice(file, message)
        self._errors.add(f'{file}: {message}')
        self.failures += 1

    @contextmanager
    def skip_on_error(self, file: Path | str, action: str = 'skipped') -> Iterator[None]:
        """Record an `AnnotationError` or `BadImageError` as a failure, and continue.

        Any other exception is a programming or system error, and propagates.
        """
        try:
            yield
        except (AnnotationError, BadImageError) as error:
            self.add_failure(file, f'{action}: {error}')

    def format_report(self) -> list[str]:
        """Return a bounded number of lines, failures first."""
        notices = sorted(self._notices, key=lambda notice: notice not in self._errors)
        lines = list(map(self._format_notice, notices[:_MAX_REPORTED_LINES]))
        if len(notices) > len(lines):
            lines.append(f'and {len(notices) - len(lines)} more notices')
        return lines

    def raise_or_warn(self) -> None:
        """Report for a dataset or metric, which must not run on partly read annotations."""
        report = '\n'.join(self.format_report())
        if self.failures:
            raise AnnotationError(f'Invalid annotations: {report}')
        if report:
            warnings.warn(report, stacklevel=2)

    def _format_notice(self, notice: str) -> str:
        count = self._notices[notice]
        return notice if count == 1 else f'{notice} ({count} times)'
