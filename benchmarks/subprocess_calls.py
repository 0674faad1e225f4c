"""Functions that run a whole command in a new process, for `run_benchmark`."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path


def make_python_call(
    directory: Path,
    *arguments: str,
    out: str = 'out',
    checkout: Path | None = None,
    launcher: Sequence[str] = (),
) -> Callable[[], None]:
    """Return a function that deletes the output directory `out`, and runs Python in `directory`.

    Args:
        checkout: Import the package from this other checkout.
        launcher: A command that starts Python, such as `taskset`.
    """
    environment = os.environ | ({'PYTHONPATH': str(checkout.resolve())} if checkout else {})

    def call() -> None:
        shutil.rmtree(directory / out, ignore_errors=True)
        command = [*launcher, sys.executable, *arguments]
        subprocess.run(command, cwd=directory, env=environment, check=True, capture_output=True)

    return call


def make_plinspect_call(
    directory: Path,
    command: str,
    out: str = 'out',
    checkout: Path | None = None,
    launcher: Sequence[str] = (),
) -> Callable[[], None]:
    """Return `make_python_call` for `plinspect COMMAND --out OUT`."""
    arguments = '-m', 'plinspect_mm', *command.split(), '--out', out
    return make_python_call(directory, *arguments, out=out, checkout=checkout, launcher=launcher)
