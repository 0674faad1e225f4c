"""Run the scripts in MMDetection's wheel. Only names in a script's own namespace are replaced."""

import ast
import os
import runpy
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from mmengine import Config
from mmengine.runner import Runner

from plinspect_mm.compat import apply_patches_in_subprocesses
from plinspect_mm.engine import build_runner, load_config, merge_config
from plinspect_mm.engine.config_loading import wrap_config_errors
from plinspect_mm.engine.denormals import flush_denormals
from plinspect_mm.engine.hooks.atomic_checkpoint_hook import find_last_checkpoint
from plinspect_mm.experiments.tool_adapters import get_tool_adapters
from plinspect_mm.experiments.user_errors import convert_user_errors
from plinspect_mm.paths import find_upstream_tools


def run_train_tool(**arguments: Any) -> Path | None:
    """Run train.py with its parsed `arguments`, and return the last checkpoint."""
    with flush_denormals():
        (runner,) = _call_main(find_upstream_tools()['train'], Namespace(**arguments))
    return find_last_checkpoint(Path(runner.work_dir))


def run_test_tool(**arguments: Any) -> dict[str, float]:
    """Run test.py with its parsed `arguments`, and return the metrics."""
    (runner,) = _call_main(find_upstream_tools()['test'], Namespace(**arguments))
    return {
        key.removeprefix('test/'): float(history.current())
        for key, history in runner.message_hub.log_scalars.items()
        if key.startswith('test/') and key not in ('test/time', 'test/data_time')
    }


def run_tool(script: Path, arguments: Sequence[str]) -> None:
    """Run a script with the command-line `arguments`."""
    apply_patches_in_subprocesses()
    original_argv, sys.argv = sys.argv, [str(script), *arguments]
    try:
        if _has_standard_entry_points(script):
            _call_main(script)
        else:
            runpy.run_path(str(script), run_name='__main__')
    finally:
        sys.argv = original_argv


def _has_standard_entry_points(script: Path) -> bool:
    """Return whether a script defines `parse_args()` and `main()`, without parameters."""
    names = {
        node.name
        for node in ast.parse(script.read_bytes()).body
        if isinstance(node, ast.FunctionDef) and not node.args.args
    }
    return {'parse_args', 'main'} <= names


def _call_main(script: Path, args: Namespace | None = None) -> list[Runner]:
    """Call a script's `main` on `args`, or else on `sys.argv`. Return the runners that it built."""
    # Not as `__main__`: a spawned worker would import the script again, before the patches.
    namespace = runpy.run_path(str(script))['main'].__globals__
    args = args or namespace['parse_args']()
    if getattr(args, 'launcher', 'none') != 'none':
        os.environ.setdefault('LOCAL_RANK', str(getattr(args, 'local_rank', 0)))
    runners = []

    class ToolRunner(Runner):
        @classmethod
        def from_cfg(cls, cfg: Config) -> Runner:
            with wrap_config_errors(cfg.filename):
                runners.append(build_runner(cfg))
            return runners[-1]

    namespace.update(
        parse_args=lambda: args,
        Runner=ToolRunner,
        RUNNERS=SimpleNamespace(build=ToolRunner.from_cfg),
    )
    with convert_user_errors():
        if isinstance(getattr(args, 'config', None), str):
            cfg = load_config(args.config)
            with wrap_config_errors(args.config):
                cfg = merge_config(cfg, getattr(args, 'cfg_options', None) or {})
            namespace.update(get_tool_adapters(script.stem, cfg))
            if getattr(args, 'resume', None) == 'auto':
                args.resume = _find_resume_checkpoint(args, cfg)
        namespace['main']()
    return runners


def _find_resume_checkpoint(args: Namespace, cfg: Config) -> str | None:
    """Resolve a bare `--resume`. With no checkpoint, train.py would also drop `load_from`."""
    work_directory = args.work_dir or cfg.get('work_dir') or f'work_dirs/{Path(args.config).stem}'
    checkpoint_path = find_last_checkpoint(Path(work_directory))
    return str(checkpoint_path) if checkpoint_path else None
