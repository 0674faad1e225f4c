"""Errors that reach users as one line, without a traceback."""


class UsageError(ValueError):
    """An invalid argument, config or checkpoint. The message says what to change. Exit status 2."""


class BadImageError(ValueError):
    """One image cannot be used. The message gives the cause; the caller adds the file name."""
