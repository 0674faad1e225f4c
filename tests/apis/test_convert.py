"""The `convert` command's exit statuses and its output directory. Formats: tests/annotations."""

import json

import numpy as np
import pytest
from PIL import Image

from plinspect_mm import convert
from plinspect_mm.cli import main
from plinspect_mm.errors import UsageError


@pytest.fixture
def source(tmp_path):
    directory = tmp_path / 'labels-in'
    directory.mkdir()
    shape = dict(label='杆塔', points=[[80, 10], [20, 50]], shape_type='rectangle')
    for index in range(2):
        pixels = np.random.default_rng(index).integers(0, 256, (12, 12, 3), np.uint8)
        Image.fromarray(pixels).resize((200, 100)).save(directory / f'image{index}.jpg')
        (directory / f'image{index}.json').write_text(json.dumps(dict(shapes=[shape])))
    return directory


@pytest.fixture
def out(tmp_path):
    return tmp_path / 'out'


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob('*') if path.is_file()}


def test_convert_prints_its_summary_and_leaves_the_input_unchanged(source, out, capsys):
    before = read_files(source)
    assert main(['convert', str(source), '--out', str(out)]) == 0
    printed = capsys.readouterr().out
    assert printed == (out / 'summary.txt').read_text('utf-8')
    assert printed.splitlines()[:4] == [
        '2 images in labelme format, 0 without objects',
        'Most common sizes: 200×100 2',
        'Split, drawn from 2 groups of related images: train 1, val 1',
        "  '杆塔': train 1, val 1; median box 60×40",
    ]
    assert read_files(source) == before


def test_convert_exits_1_and_converts_the_rest_if_a_file_is_unreadable(source, out):
    (source / 'broken.json').write_text('{"shapes": [')
    assert main(['convert', str(source), '--out', str(out)]) == 1
    assert len(list(out.glob('images/*'))) == 2


def test_failed_conversion_prints_its_notices(source, out, capsys):
    (source / 'image0.json').write_text('{"shapes": [')
    assert main(['convert', str(source), '--out', str(out)]) == 2
    assert 'image0.json: skipped: not valid JSON' in capsys.readouterr().err


def test_convert_replaces_only_its_own_unedited_files(source, out):
    with pytest.raises(UsageError, match='holds the labels'):
        convert(source, source)
    out.mkdir()
    (out / 'mine.txt').write_text('mine')
    with pytest.raises(UsageError, match='did not write it'):
        convert(source, out)
    (out / 'mine.txt').unlink()
    convert(source, out, tile=(128, 128))
    (out / 'mine.txt').write_text('mine')
    convert(source, out)
    assert (out / 'mine.txt').exists() and not list(out.glob('images/tiles/*'))
    (out / 'config.py').write_text('# edited')
    with pytest.raises(UsageError, match=r'config\.py was edited'):
        convert(source, out)


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (['--classes', 'nest'], 'The classes are 杆塔'),
        (['--model', 'wire-net'], 'the labels have boxes'),
        (['--model', 'nonsense'], 'no shipped config'),
        (['--format', 'csv'], 'must be one of labelme'),
        (['--flight', 'image'], 'cannot be split'),
        (['--flight', '('], 'not a valid regular expression'),
        (['--val', '1'], 'between 0 and 1'),
        (['--tile', '64x64'], 'at least 128 pixels'),
    ],
)
def test_convert_exits_2_on_invalid_arguments_and_writes_nothing(
    source, out, capsys, options, message
):
    assert main(['convert', str(source), '--out', str(out), *options]) == 2
    assert message in capsys.readouterr().err
    assert list(out.parent.iterdir()) == [source]
