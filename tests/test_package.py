"""What a fresh process can import, and what that loads."""

import inspect
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import plinspect_mm
from plinspect_mm.apis import COMMANDS
from plinspect_mm.cli import build_parser

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / 'pyproject.toml').read_text('utf-8'))


def run_python(source, *arguments, **environment):
    command = [sys.executable, '-c', source, *arguments]
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.parametrize(
    ('package', 'registry', 'names'),
    [
        ('models', 'MODELS', 'MVGT, BiFPN, AMMEncoder, TiledDetector, CDGFA'),
        ('datasets', 'DATASETS', 'CocoByNameDataset, LabelMePolygonDataset, WireCropDataset'),
        ('engine', 'HOOKS', 'AtomicCheckpointHook, BFloat16Hook, CheckpointMatchHook'),
        ('evaluation', 'METRICS', 'CocoByNameMetric, PowerLineMetric'),
    ],
    ids=['models', 'datasets', 'engine', 'evaluation'],
)
def test_package_imports_first_and_registers_its_classes(package, registry, names):
    run_python(f"""
from plinspect_mm.{package} import {names}
from plinspect_mm.{package} import *
from mmdet.registry import {registry}
for cls in ({names}):
    assert {registry}.module_dict[cls.__name__] is cls
""")


@pytest.mark.parametrize('name', ['WIRE_CONFIG', 'FITTINGS_CONFIG'])
def test_shipped_config_loads_through_custom_imports_alone(name):
    # A config is parsed before its `custom_imports` are imported, so one process per config.
    source = f"""
from mmengine import Config
from plinspect_mm.paths import {name}
cfg = Config.fromfile({name})
from mmdet.registry import MODELS
assert cfg.model.type in MODELS.module_dict
"""
    run_python(source, PLINSPECT_DATA=r'D:\data')


def test_torch_free_packages_and_every_command_import_without_torch():
    contract = PYPROJECT['tool']['importlinter']['contracts'][1]
    source = """
import importlib, os, pkgutil, sys
from plinspect_mm import *
assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'
for name in sys.argv[1:]:
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f'{name}.'):
        if not module.name.endswith(('.model_runner', '.pytorch_predictor', '.mga_plot')):
            importlib.import_module(module.name)
assert 'torch' not in sys.modules
"""
    run_python(source, *contract['source_modules'], ORT_DISABLE_TELEMETRY='')


def test_help_and_invalid_arguments_do_not_import_torch(tmp_path):
    source = """
import sys
from plinspect_mm import cli, launch

def get_status(main, arguments):
    try:
        return main(arguments)
    except SystemExit as error:
        return error.code

for name in cli.COMMANDS:
    assert get_status(cli.main, [name, '--help']) == 0
    assert get_status(cli.main, [name, '--no-such-flag']) == 2
config, out = sys.argv[1:]
for arguments in (
    ['train', 'missing.py', '--cfg-options', 'a=1'],
    ['train', config, '--resume', 'missing.pth'],
    ['train', config, '--cfg-options', 'a'],
    ['test', config, 'missing.pth'],
    ['tune', 'missing.py', '--out', out],
    ['compare', config, config, '--out', out],
    ['export', 'missing.py', 'missing.pth', '--out', f'{out}/a.onnx'],
):
    assert get_status(cli.main, arguments) == 2, arguments
    assert 'torch' not in sys.modules, arguments
assert get_status(launch.main, ['no_such_tool']) == 2
assert 'torch' not in sys.modules
"""
    run_python(source, str(ROOT / 'configs/power_line/wire-net.py'), str(tmp_path))


@pytest.mark.parametrize('name', COMMANDS)
def test_cli_arguments_are_the_parameters_of_the_python_command(name):
    subparser = build_parser()._subparsers._group_actions[0].choices[name]
    destinations = {action.dest for action in subparser._actions} - {'help'}
    assert destinations == set(inspect.signature(getattr(plinspect_mm, name)).parameters)


def test_version_check_matches_pyproject_and_rejects_other_versions(monkeypatch):
    from plinspect_mm.compat.versions import SUPPORTED_VERSIONS, check_versions

    dependencies = {text.replace('-lite', '') for text in PYPROJECT['project']['dependencies']}
    assert {name + specifier for name, specifier in SUPPORTED_VERSIONS.items()} <= dependencies
    monkeypatch.setattr('mmengine.__version__', '0.11.0rc1')
    with pytest.raises(ImportError, match=r'requires mmengine>=0.10.7,<0.11, got 0.11.0rc1'):
        check_versions()
