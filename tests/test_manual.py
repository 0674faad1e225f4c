"""The documentation's links resolve, its commands parse, and its names and examples work."""

import importlib
import inspect
import json
import re
import shlex
from annotationlib import Format
from pathlib import Path
from types import SimpleNamespace

import cv2
import pytest

import plinspect_mm
from plinspect_mm.annotations.formats import FORMATS
from plinspect_mm.cli import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / 'README.md', *ROOT.glob('docs/*.md'), *ROOT.glob('plinspect_mm/weights/*.md')]
every_page = pytest.mark.parametrize('page', PAGES, ids=lambda page: page.name)


def get_anchors(page):
    headings = re.findall(r'^#+ (.*)', page.read_text('utf-8'), re.MULTILINE)
    return {re.sub(r'[^\w -]', '', heading).lower().replace(' ', '-') for heading in headings}


def run_example(page_name, index):
    """Execute a page's Python block, and return its globals."""
    text = (ROOT / 'docs' / page_name).read_text('utf-8')
    namespace = {}
    exec(re.findall(r'```python\n(.*?)```', text, re.DOTALL)[index], namespace)
    return SimpleNamespace(**namespace)


def read_api_reference():
    """Return the names of each package in api.md, each with its listed parameters."""
    text = (ROOT / 'docs/api.md').read_text('utf-8')
    sections = re.findall(r'^## `([\w.]+)`\n(.*?)(?=^## )', text, re.MULTILINE | re.DOTALL)
    reference = {}
    for package, body in sections:
        first_column = ' '.join(re.findall(r'^\| (.*?) \|', body, re.MULTILINE))
        entries = [re.findall(r'\w+', span) for span in re.findall(r'`(.*?)`', first_column)]
        reference[package] = {name: parameters for name, *parameters in entries}
    return reference


@every_page
def test_links_resolve(page):
    for name, anchor in re.findall(r'\]\((?!http)([^)#]*)#?([^)]*)\)', page.read_text('utf-8')):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in get_anchors(target), f'{name}#{anchor}'


@every_page
def test_commands_parse_and_their_paths_exist(page):
    for block in re.findall(r'```sh\n(.*?)```', page.read_text('utf-8'), re.DOTALL):
        for line in re.findall(r'\bplinspect (.*)', re.sub(r'\[.*?\]', '', block)):
            assert build_parser().parse_args(shlex.split(line, comments=True)).command
        for path in re.findall(r'\b(?:tools|benchmarks|configs)/\S+', block):
            assert any(ROOT.glob(path)), path


@pytest.mark.parametrize('name', ['commands.md', 'modules.md'])
def test_first_python_example_detects_wires(name, scene, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path('photos').mkdir()
    for path in ('photo.jpg', 'photos/a.jpg'):
        cv2.imwrite(path, scene[0][300:660, 600:1080])
    run_example(name, 0)
    assert 'width' in capsys.readouterr().out


@pytest.mark.parametrize('package', read_api_reference())
def test_api_reference_names_import_and_have_the_listed_parameters(package):
    module, entries = importlib.import_module(package), read_api_reference()[package]
    assert entries
    for name, parameters in entries.items():
        value = getattr(module, name)
        if parameters:
            signature = inspect.signature(value, annotation_format=Format.FORWARDREF)
            assert set(parameters) <= set(signature.parameters), name


@pytest.mark.parametrize('suffix', ['', '.models', '.datasets', '.evaluation', '.engine'])
def test_api_reference_lists_every_command_and_registered_class(suffix):
    package = f'plinspect_mm{suffix}'
    assert set(read_api_reference()[package]) == set(importlib.import_module(package).__all__)


def test_architecture_page_names_existing_paths():
    text = (ROOT / 'docs/architecture.md').read_text('utf-8')
    paths = re.findall(r'`([\w/]+(?:/|\.py))`', text)
    assert paths
    for path in paths:
        assert (ROOT / path).exists() or any((ROOT / 'plinspect_mm').rglob(path)), path


def test_model_example_builds_from_a_config():
    import torch

    neck = run_example('extending.md', 0).MODELS.build(dict(type='GroupNormNeck', in_channels=[8]))
    (level,) = neck([torch.tensor([1.0, 3.0]).expand(1, 8, 1, 2)])
    assert level[0, 0, 0].tolist() == pytest.approx([-1, 1], abs=1e-4)


def test_annotation_format_example_converts_boxes(scene, tmp_path, monkeypatch):
    monkeypatch.setitem(FORMATS, 'boxes', run_example('extending.md', 1))
    (source := tmp_path / 'in').mkdir()
    for name, top, corners in (('a', 0, '1,2,31,42'), ('b', 500, '5,6,25,36'), ('c', 900, '1,x')):
        cv2.imwrite(source / f'{name}.jpg', scene[0][top : top + 100, top : top + 100])
        (source / f'{name}.boxes').write_text(f'damper,{corners}\n')
    conversion = plinspect_mm.convert(source, tmp_path / 'out')
    documents = [json.loads(path.read_bytes()) for path in (tmp_path / 'out').rglob('*.json')]
    boxes = [entry['bbox'] for document in documents for entry in document.get('annotations', ())]
    assert sorted(boxes) == [[1, 2, 30, 40], [5, 6, 20, 30]]
    assert 'c.boxes' in str(conversion)


def test_export_example_matches_the_detector(load_config, box_batch):
    import torch
    from mmdet.registry import MODELS

    cfg = load_config("_base_ = 'mmdet::retinanet/retinanet_r18_fpn_1x_coco.py'")
    cfg.model.bbox_head.update(num_classes=2, stacked_convs=1)
    cfg.model.test_cfg.max_per_img = 10
    torch.manual_seed(0)
    detector, batch = MODELS.build(cfg.model).eval(), box_batch([(64, 96)])
    wrapper = run_example('extending.md', 2).RetinaWrapper(detector)
    with torch.no_grad():
        actual = wrapper(batch['inputs'][0].permute(1, 2, 0), torch.tensor([96, 64]))
        expected = detector.test_step(batch)[0].pred_instances
    assert len(expected) == 10
    torch.testing.assert_close(
        actual, (expected.bboxes, expected.scores, expected.labels), rtol=1e-4, atol=1e-3
    )
