"""The table of commands, for the CLI and for Python. NAME is the function `apis.NAME.NAME`."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

__all__ = ['COMMANDS', 'Command', 'load_command']


class Command(NamedTuple):
    """An entry of `COMMANDS`.

    Attributes:
        description: The line that `--help` shows.
        returns_summary: Whether the CLI prints the result, and exits with 1 if its `failed` is set.
    """

    description: str
    returns_summary: bool = True


COMMANDS = {
    'run': Command('detect wires and fittings in images and videos'),
    'review': Command('accept, reject and correct findings in a browser', returns_summary=False),
    'report': Command("rewrite a directory's report, or export its accepted defects"),
    'frames': Command('save the video frames that run would inspect'),
    'fit': Command('fit lines to masks from any model, with CDGFA'),
    'convert': Command('convert annotated images to COCO files and a config'),
    'evaluate': Command("score any model's predictions against labels"),
    'train': Command("train a config with MMDetection's train.py", returns_summary=False),
    'test': Command("evaluate a checkpoint with MMDetection's test.py", returns_summary=False),
    'compare': Command('train and evaluate configs over seeds, and write their table'),
    'tune': Command("search a config's hyperparameters with a genetic algorithm"),
    'export': Command('write a trained model as one ONNX file'),
    'demo': Command('run the shipped models on a rendered scene'),
    'doctor': Command('check the installation'),
}


def load_command(name: str) -> Callable[..., Any]:
    """Import and return the function of a command in `COMMANDS`."""
    return getattr(import_module(f'{__name__}.{name}'), name)
