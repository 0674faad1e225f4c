import numpy as np
import pytest
from PIL import Image

import plinspect_mm
from plinspect_mm.cli import main


def draw_wire(row):
    mask = np.zeros((200, 300), np.uint8)
    mask[row : row + 4] = 1
    return mask


def create_palette_image(mask):
    image = Image.fromarray(mask)
    image.putpalette([0, 0, 0, 128, 0, 0])
    return image


WIRE = draw_wire(50)
NOISE = np.random.default_rng(0).integers(0, 90, WIRE.shape, np.uint8)
MASK_FILES = {
    'ones.png': Image.fromarray(WIRE),
    'bilevel.png': Image.fromarray(WIRE > 0),
    '16-bit.png': Image.fromarray(WIRE * np.uint16(65535)),
    '16-bit-ones.png': Image.fromarray(WIRE.astype(np.uint16)),
    'palette.png': create_palette_image(WIRE),
    'green.png': Image.fromarray(WIRE[..., None] * np.uint8([0, 90, 0])),
    'transparent.png': Image.fromarray(WIRE[..., None] * np.uint8([0, 0, 0, 255])),
    'lossy.jpg': Image.fromarray(WIRE * 255),
    'probabilities.png': Image.fromarray(WIRE * 160 + NOISE),
    'antialiased.png': Image.fromarray(np.maximum(WIRE * 255, draw_wire(51) * 64)),
    'float.tif': Image.fromarray((WIRE * 160 + NOISE) / np.float32(255)),
}


@pytest.mark.parametrize('name', MASK_FILES)
def test_mask_formats_give_the_same_line(tmp_path, name):
    MASK_FILES[name].save(tmp_path / name)
    (record,) = plinspect_mm.fit(tmp_path / name, tmp_path / 'out').records
    (line,) = record['lines']
    assert (line['points'], line['width']) == ([[0, 51.5], [299, 51.5]], 4)
    np.testing.assert_array_equal(Image.open(tmp_path / 'out' / record['mask']), WIRE * 255)


@pytest.mark.parametrize('second_id', [2, 255])
def test_ambiguous_mask_gets_an_error_that_names_the_cause(tmp_path, second_id):
    Image.fromarray(WIRE + second_id * draw_wire(90)).save(tmp_path / 'ids.png')
    Image.fromarray(255 - 255 * WIRE).save(tmp_path / 'inverted.png')
    ids, inverted = plinspect_mm.fit(tmp_path, tmp_path / 'out').records
    assert '--threshold' in ids['error']
    assert 'black' in inverted['error']
    (ids,) = plinspect_mm.fit(tmp_path / 'ids.png', tmp_path / 'out', threshold=0).records
    assert len(ids['lines']) == 2


def test_preset_changes_the_result_of_a_rerun(tmp_path, capsys):
    mask = WIRE * 255
    mask[70:, 100:104] = 255
    Image.fromarray(mask).save(tmp_path / 'a.png')
    for preset, expected in (('default', ' 2 lines,'), ('paper', ' 1 line,')):
        assert main(['fit', str(tmp_path), '--out', str(tmp_path / 'out'), '--preset', preset]) == 0
        assert expected in capsys.readouterr().out
