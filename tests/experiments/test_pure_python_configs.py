"""Pure-Python configs, whose types are imported classes and whose `default_scope` is None."""

import json
import re
from pathlib import Path

import pytest
from mmdet import registry
from mmengine import Config, DefaultScope

import plinspect_mm
from plinspect_mm.engine import merge_config
from plinspect_mm.paths import INSULATOR_CHECKPOINT, INSULATOR_CONFIG, WIRE_CHECKPOINT, WIRE_CONFIG

REGISTRIES = [
    getattr(registry, name)
    for name in ('MODELS', 'DATASETS', 'TRANSFORMS', 'METRICS', 'HOOKS', 'LOOPS', 'DATA_SAMPLERS')
]


def write_pure_python_config(cfg, path):
    """Write `cfg` with an imported class for each type name in `REGISTRIES`."""
    imports = set()

    def replace_type(match):
        for candidate in (one.get(match[1]) for one in REGISTRIES):
            if getattr(candidate, '__name__', None) == match[1]:
                imports.add(f'from {candidate.__module__} import {match[1]}\n')
                return f'type={match[1]}'
        return match[0]

    values = cfg.to_dict() | {'default_scope': None}
    del values['custom_imports']
    source = re.sub(r"type='(\w+)'", replace_type, Config(values).pretty_text)
    path.write_text(''.join(sorted(imports)) + source)
    assert isinstance(Config.fromfile(path).model.type, type)
    return path


@pytest.fixture
def wire_config(load_config, scene_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    overrides = {
        'load_from': str(WIRE_CHECKPOINT),
        'model.backbone.init_cfg': None,
        'train_dataloader.batch_size': 2,
        'train_dataloader.dataset': dict(length=2, crop_size=64, backgrounds=[]),
        'train_cfg.max_epochs': 1,
        'custom_hooks': [],
        'val_dataloader.dataset.data_prefix.img': str(scene_directory),
        'test_dataloader.dataset.data_prefix.img': str(scene_directory),
        'search': dict(space={'model.post_processor.threshold': [0.3, 0.5]}),
    }
    cfg = merge_config(load_config(WIRE_CONFIG), overrides)
    path = write_pure_python_config(cfg, tmp_path / 'pure.py')
    monkeypatch.setattr(DefaultScope, '_instance_dict', type(DefaultScope._instance_dict)())
    return path


def read_findings(image_path, output_directory, **options):
    plinspect_mm.run(image_path, output_directory, **options)
    return json.loads(Path(output_directory, 'results.jsonl').read_text().splitlines()[-1])


def test_run_finds_the_lines_of_the_text_config(wire_config, scene_directory):
    def find_lines(name, **options):
        return read_findings(scene_directory / 'a.png', name, only='lines', **options)['lines']

    actual = find_lines('pure', config=wire_config, checkpoint=WIRE_CHECKPOINT)
    assert actual
    assert actual == find_lines('text', config=WIRE_CONFIG, checkpoint=WIRE_CHECKPOINT)


@pytest.mark.parametrize('checkpoint', [None, WIRE_CHECKPOINT], ids=['training', 'cdgfa'])
def test_tune_writes_a_loadable_best_config(wire_config, checkpoint):
    result = plinspect_mm.tune(wire_config, 'out', trials=1, checkpoint=checkpoint)
    assert result.study.best_value > 50
    threshold = float(result.study.best_params['model.post_processor.threshold'])
    model = plinspect_mm.engine.load_model(result.best_config, str(WIRE_CHECKPOINT))
    assert model.post_processor.settings.threshold == threshold


def test_compare_trains_and_dumps_a_loadable_config(wire_config):
    scores, costs = plinspect_mm.compare(wire_config, 'out', size=(96, 64)).rows['pure']
    assert scores['DSC'] > 50
    assert costs['GFLOPs'] > 0
    dumped = Config.fromfile('out/pure/seed-0/pure.py')
    assert dumped.default_hooks.validate_on_resume.type == 'ValidateOnResumeHook'


def test_classes_are_matched_by_name(load_config, tmp_path):
    cfg = load_config(INSULATOR_CONFIG)
    classes = sorted(cfg.test_dataloader.dataset.metainfo.classes)
    cfg = merge_config(cfg, {'test_dataloader.dataset.metainfo.classes': classes})
    config_path = write_pure_python_config(cfg, tmp_path / 'pure.py')
    plinspect_mm.test(config_path, INSULATOR_CHECKPOINT, work_dir=tmp_path / 'work')
    assert 'Matched classes by name' in next(tmp_path.glob('work/*/*.log')).read_text()
