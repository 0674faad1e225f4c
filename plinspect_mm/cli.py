"""The `plinspect` command: argument parsing and exit statuses."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from plinspect_mm.apis import COMMANDS, load_command
from plinspect_mm.errors import UsageError
from plinspect_mm.version import __version__

type Parser = argparse.ArgumentParser


class _LazyDictAction(argparse.Action):
    """MMEngine's `DictAction`, imported only when its flag is given."""

    def __call__(self, parser: Parser, namespace: Any, values: Any, option: Any = None) -> None:
        from mmengine import DictAction

        if invalid_values := [value for value in values if '=' not in value]:
            raise argparse.ArgumentError(self, f'expected KEY=VALUE, got {invalid_values[0]!r}')
        DictAction(self.option_strings, self.dest)(parser, namespace, values, option)


def _parse_size(text: str) -> tuple[int, int]:
    try:
        width, height = map(int, text.lower().split('x'))
    except ValueError:
        raise argparse.ArgumentTypeError(f'expected WxH, such as 960x540, got {text!r}') from None
    return width, height


def _parse_pair(text: str) -> tuple[str, str]:
    key, _, value = text.partition('=')
    if not (key and value):
        raise argparse.ArgumentTypeError(f'expected two names joined by =, got {text!r}')
    return key, value


def _add_output_directory(parser: Parser, description: str = 'output directory') -> None:
    parser.add_argument('--out', required=True, type=Path, metavar='DIR', help=description)


def _add_overlap(parser: Parser) -> None:
    description = 'overlap of consecutive video frames (default: 0.6)'
    parser.add_argument('--overlap', type=float, metavar='FRACTION', help=description)


def _add_runner_arguments(parser: Parser) -> None:
    add = parser.add_argument
    description = 'values to merge into the config'
    add('--cfg-options', nargs='+', action=_LazyDictAction, metavar='KEY=VALUE', help=description)
    add('--launcher', choices=['none', 'pytorch', 'slurm', 'mpi'], help='default: none')
    add('--local_rank', '--local-rank', type=int, help=argparse.SUPPRESS)


def _add_inference_commands(parsers: dict[str, Parser]) -> None:
    add = parsers['run'].add_argument
    add('inputs', nargs='+', type=Path, metavar='INPUT', help='files or directories')
    _add_output_directory(parsers['run'])
    add('--only', choices=['lines', 'fittings'], help='inspect one kind of finding')
    add('--min-score', type=float, metavar='SCORE', help='minimum score to report')
    add('--config', action='append', type=Path, help='config of a --checkpoint; may repeat')
    description = 'weights or an ONNX file, to replace the shipped model of its kind; may repeat'
    add('--checkpoint', action='append', help=description)
    add('--device', help='such as cpu or cuda:1 (default: a GPU, if one works)')
    _add_overlap(parsers['run'])
    add('--save-video', action='store_true', help='write the annotated frames as an MP4 file')

    add = parsers['frames'].add_argument
    add('videos', nargs='+', type=Path, metavar='VIDEO', help='videos or directories')
    _add_output_directory(parsers['frames'])
    _add_overlap(parsers['frames'])

    add = parsers['fit'].add_argument
    add('masks', nargs='+', type=Path, metavar='MASK', help='masks or directories')
    _add_output_directory(parsers['fit'])
    add('--preset', choices=['default', 'paper'], help='CDGFA preset')
    add('--threshold', type=float, help='pixel values above it are wire')

    add = parsers['export'].add_argument
    add('config', type=Path, metavar='CONFIG')
    add('checkpoint', metavar='CHECKPOINT')
    add('--out', required=True, type=Path, metavar='FILE', help='such as model.onnx')
    description = "MGA-DETR's maximum input size (default: the config's)"
    add('--size', type=_parse_size, metavar='WxH', help=description)
    add('--half-weights', action='store_true', help='store the weights in float16')

    add = parsers['demo'].add_argument
    add('--out', type=Path, metavar='DIR', help='output directory (default: plinspect-demo)')


def _add_review_commands(parsers: dict[str, Parser]) -> None:
    for name in ('review', 'report'):
        parsers[name].add_argument('directory', type=Path, metavar='DIR', help='the --out of a run')
    add = parsers['review'].add_argument
    add('--port', type=int, help='port on 127.0.0.1 (default: a free one)')
    add('--open', dest='open_browser', action='store_true', help='open the page in a browser')
    description = 'also write the accepted defects as one printable HTML file'
    parsers['report'].add_argument('--single-file', type=Path, metavar='FILE', help=description)


def _add_convert_command(parser: Parser) -> None:
    add = parser.add_argument
    add('labels', type=Path, metavar='ANNOTATIONS', help='a directory, a COCO file or a data.yaml')
    _add_output_directory(parser)
    add('--model', metavar='CONFIG', help='a shipped config (default: chosen by the annotations)')
    add('--tile', type=_parse_size, metavar='WxH', help='also split the images into tiles')
    add('--empty-tiles', type=float, metavar='FRACTION', help='of them to train on (default: 0.1)')
    add('--val', type=float, metavar='FRACTION', help='of images for validation (default: 0.3)')
    add('--flight', metavar='REGEX', help='the part of a path that identifies its flight')
    add('--seed', type=int, help='seed of the split (default: 0)')
    _add_label_arguments(parser)


def _add_evaluate_command(parser: Parser) -> None:
    add = parser.add_argument
    description = 'output directories of run, directories of masks or COCO results files'
    add('predictions', nargs='+', type=Path, metavar='PREDICTIONS', help=description)
    add('--labels', required=True, type=Path, help='any annotations that convert reads')
    _add_output_directory(parser)
    _add_label_arguments(parser)
    description = "the labels' name for a predicted class"
    add('--rename', nargs='+', type=_parse_pair, metavar='PREDICTED=LABELED', help=description)
    description = 'leave out images without a mask or COCO entry (default: they count as empty)'
    add('--skip-missing', action='store_true', help=description)
    add('--threshold', type=float, help='mask values above it are wire')
    add('--wire-value', type=int, metavar='VALUE', help='of wires, in masks of several classes')


def _add_label_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add('--classes', type=lambda text: text.split(','), metavar='A,B', help='classes to keep')
    add('--line-width', type=float, metavar='PX', help='width of line annotations (default: 6)')
    add('--format', dest='label_format', metavar='FORMAT', help='labelme, coco, voc, yolo or masks')


def _add_training_commands(parsers: dict[str, Parser]) -> None:
    add = parsers['train'].add_argument
    add('config', type=Path, metavar='CONFIG')
    add('--work-dir', metavar='DIR', help='directory for logs and checkpoints')
    description = 'resume from CHECKPOINT, or from the last one in the work directory'
    add('--resume', nargs='?', const='auto', metavar='CHECKPOINT', help=description)
    add('--amp', action='store_true', help='train in mixed precision')
    add('--auto-scale-lr', action='store_true', help='scale the learning rate by the batch size')
    _add_runner_arguments(parsers['train'])

    add = parsers['test'].add_argument
    add('config', type=Path, metavar='CONFIG')
    add('checkpoint', metavar='CHECKPOINT')
    add('--work-dir', metavar='DIR', help='directory for logs')
    add('--out', metavar='FILE', help='a .pkl file for the predictions')
    add('--show', action='store_true', help='display the predictions')
    add('--show-dir', metavar='DIR', help='save visualizations, under the log directory')
    add('--wait-time', type=float, metavar='SECONDS', help='interval of --show (default: 2)')
    add('--tta', action='store_true', help='use test-time augmentation')
    _add_runner_arguments(parsers['test'])

    add = parsers['compare'].add_argument
    add('configs', nargs='+', type=Path, metavar='CONFIG', help='one row each')
    _add_output_directory(parsers['compare'], 'directory for the runs and table.md')
    add('--seeds', nargs='+', type=int, metavar='SEED', help='default: 0')
    add('--settings', type=Path, metavar='FILE', help='a config to merge into every row')
    add('--perspective', action='store_true', help='also evaluate under perspective warps')
    add('--only', choices=['scores', 'costs'], help='costs need no data and no training')
    add('--size', type=_parse_size, metavar='WxH', help='image size for costs (default: 1333x750)')
    _add_runner_arguments(parsers['compare'])

    add = parsers['tune'].add_argument
    add('config', type=Path, metavar='CONFIG')
    _add_output_directory(parsers['tune'], 'directory of the study; workers may share it')
    add('--trials', type=int, metavar='N', help='total number of trials (default: 40)')
    add('--checkpoint', help='tune only CDGFA, on these weights, without training')


def build_parser() -> Parser:
    """Build the parser. Omitted options are not in its result, so Python's defaults apply."""
    parser = argparse.ArgumentParser('plinspect', description='Drone inspection of power lines.')
    parser.add_argument('--version', action='version', version=__version__)
    subparsers = parser.add_subparsers(dest='command', required=True)
    parsers = {
        name: subparsers.add_parser(
            name,
            help=command.description,
            description=command.description,
            argument_default=argparse.SUPPRESS,
        )
        for name, command in COMMANDS.items()
    }
    _add_inference_commands(parsers)
    _add_review_commands(parsers)
    _add_convert_command(parsers['convert'])
    _add_evaluate_command(parsers['evaluate'])
    _add_training_commands(parsers)
    return parser


def report_errors(function: Callable[[], int]) -> int:
    """Return the exit status of `function`, printing an expected error without its traceback."""
    try:
        return function()
    except (UsageError, OSError, ImportError) as error:
        if os.environ.get('PLINSPECT_TRACEBACK'):
            raise
        hint = '. Run `plinspect doctor` for the remedy' if isinstance(error, ImportError) else ''
        print(f'plinspect: {error}{hint}', file=sys.stderr)
        return 1 if isinstance(error, OSError) else 2
    except KeyboardInterrupt:
        return 130


def _run_command(command: str, **options: Any) -> int:
    result = load_command(command)(**options)
    if not COMMANDS[command].returns_summary:
        return 0
    if text := str(result):
        print(text)
    return 1 if result.failed else 0


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0 on success, 1 if some input failed, and 2 for a usage error."""
    options = vars(build_parser().parse_args(argv))
    return report_errors(lambda: _run_command(**options))
