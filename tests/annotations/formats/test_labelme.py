import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

from plinspect_mm.annotations.formats import labelme
from plinspect_mm.errors import UsageError
from plinspect_mm.utils.hashing import hash_file

BOX = [20, 10, 60, 40]
CORNERS = [[20, 10], [80, 10], [80, 50], [20, 50]]


def encode_png(array):
    Image.fromarray(array).save(buffer := io.BytesIO(), 'png')
    return base64.b64encode(buffer.getvalue()).decode()


@pytest.mark.parametrize(
    ('shape', 'keys'),
    [
        (('杆塔', 'rectangle', [[80, 10], [20, 50]]), {}),
        (('杆塔', None, CORNERS), {}),
        (
            ('杆塔', 'polygon', [[2 * x, 4 * y] for x, y in CORNERS]),
            dict(imageWidth=400, imageHeight='400'),
        ),
        (('杆塔', 'line', [[20, 30], [80, 30]], dict(width=40)), {}),
        (
            ('杆塔', 'mask', [[20, 10], [79, 49]], dict(mask=encode_png(np.ones((40, 60), bool)))),
            {},
        ),
    ],
    ids=['rectangle', 'polygon', 'resized', 'line', 'mask'],
)
def test_shape_types_give_the_same_box(workspace, shape, keys):
    for stem in ('照片', 'b'):
        workspace.write_labelme(stem, shape, **keys)
    assert not workspace.convert().failed
    assert list(workspace.read_boxes().values()) == [[('杆塔', pytest.approx(BOX, abs=0.3))]] * 2


@pytest.mark.parametrize(
    ('points', 'size_wh'),
    [(CORNERS, (200, 100)), ([[y, 200 - x] for x, y in CORNERS], (100, 200))],
    ids=['upright', 'as-stored'],
)
def test_points_follow_exif_orientation(workspace, points, size_wh):
    exif = Image.Exif()
    exif[0x0112] = 6
    for index in range(2):
        workspace.write(f'{index}.jpg', np.rot90(workspace.generate_pixels(index)), exif=exif)
        size = dict(imageWidth=size_wh[0], imageHeight=size_wh[1])
        workspace.write_labelme(index, ('pole', 'polygon', points), **size)
    workspace.convert()
    assert list(workspace.read_boxes().values()) == [[('pole', BOX)]] * 2


def test_embedded_image_replaces_a_missing_file(workspace):
    for index in range(2):
        workspace.write_labelme(index, imageData=encode_png(workspace.generate_pixels(index)))
        (workspace.root / f'{index}.jpg').unlink()
    assert not workspace.convert().failed
    assert workspace.read_boxes() == {'0.jpg': [('pole', BOX)], '1.jpg': [('pole', BOX)]}


def test_group_id_merges_shapes_of_one_class(workspace):
    shifted = [[x + 100, y] for x, y in CORNERS]
    for stem in 'ab':
        workspace.write_labelme(
            stem,
            ('pole', 'polygon', CORNERS, dict(group_id=0)),
            ('pole', 'polygon', shifted, dict(group_id=0)),
            ('nest', 'polygon', shifted, dict(group_id=0)),
            ('pole', 'polygon', CORNERS, dict(group_id=None)),
        )
    workspace.convert()
    expected = [('pole', [20, 10, 160, 40]), ('nest', [120, 10, 60, 40]), ('pole', BOX)]
    assert workspace.read_boxes()['a.jpg'] == expected
    merged = workspace.read_annotations()['a.jpg'][0]
    assert (len(merged['segmentation']), merged['area']) == (2, 4800)


def test_ignore_shape_is_an_ignored_region_and_not_a_class(workspace):
    for stem in 'ab':
        workspace.write_labelme(
            stem, ('pole', 'rectangle', CORNERS), ('__ignore__', 'polygon', CORNERS)
        )
    result = workspace.convert()
    flags = [(x['name'], x['iscrowd']) for x in workspace.read_annotations()['a.jpg']]
    assert (flags, result.model.classes) == ([('pole', 0), ('pole', 1)], ['pole'])
    assert '__ignore__ region as an ignored region of each class (a.json)' in str(result)


def test_ignore_shape_is_neither_a_wire_nor_a_negative(workspace):
    wire, ignored = ('cable', 'line', [[0, 80], [200, 80]]), ('__ignore__', 'polygon', CORNERS)
    for stem, shapes in dict(a=[wire], b=[wire, ignored], c=[ignored]).items():
        workspace.write_labelme(stem, *shapes)
    workspace.convert()
    expected = [('cable', [0, 77, 200, 6])]
    assert workspace.read_boxes() == {'a.jpg': expected, 'b.jpg': expected}


def test_background_shape_erases_earlier_polygons(workspace):
    hole = ('_background_', 'rectangle', [[50, 0], [90, 60]])
    for stem in 'ab':
        workspace.write_labelme(stem, ('pole', 'polygon', CORNERS), hole)
    workspace.convert()
    assert workspace.read_boxes()['a.jpg'] == [('pole', [20, 10, 30, 40])]


@pytest.mark.parametrize(
    ('content', 'message'),
    [
        (b'', 'not valid JSON'),
        (b'{"shapes": [', 'not valid JSON'),
        ('{"shapes": [], "a": "绝缘子"}'.encode('gbk'), 'not UTF-8'),
        (dict(shapes=None), "'shapes' must be of type list"),
        (dict(shapes=[7]), 'expected an object'),
        (dict(shapes=[dict(points=CORNERS)]), "'label' is missing"),
        (dict(shapes=[dict(label='pole', points=[[1, 2, 3], [4, 5, 6]])]), 'coordinate pairs'),
        (dict(shapes=[dict(label='pole', points=[[1, 2]], shape_type='point')]), 'has no area'),
        (dict(shapes=[dict(label='a', points=CORNERS, shape_type='mask', mask='AAAA')]), 'image'),
    ],
)
def test_unreadable_file_is_reported_and_never_a_negative(workspace, content, message):
    for stem in 'abc':
        workspace.write_labelme(stem)
    workspace.write('c.json', content)
    result = workspace.convert()
    assert (result.failed, set(workspace.read_boxes())) == (1, {'a.jpg', 'b.jpg'})
    assert any(line.startswith('c.json: ') and message in line for line in result.notes.lines)


@pytest.mark.parametrize('error_type', [TypeError, KeyError, AttributeError, ValueError])
def test_programming_error_is_not_reported_as_a_bad_annotation(workspace, monkeypatch, error_type):
    def raise_error(*_):
        raise error_type('bug')

    workspace.write_labelme('a')
    monkeypatch.setattr(labelme, '_parse_shape', raise_error)
    with pytest.raises(error_type, match='bug') as raised:
        workspace.convert()
    assert not isinstance(raised.value, UsageError)


def test_copy_of_a_file_does_not_duplicate_or_replace_objects(workspace):
    for stem in 'ab':
        workspace.write_labelme(stem)
    outdated = dict(label='pole', shape_type='rectangle', points=[[0, 0], [9, 9]])
    workspace.write('a - Copy.json', dict(shapes=[outdated], imagePath='a.jpg'))
    assert 'read a.json, and ignored a - Copy.json' in str(workspace.convert())
    assert workspace.read_boxes()['a.jpg'] == [('pole', BOX)]


def test_image_hash_finds_moved_images_and_rejects_others(workspace, monkeypatch):
    shape = dict(label='pole', points=CORNERS)
    workspace.write('out/results.jsonl', '')
    for stem in 'abc':
        workspace.write_images(f'card/{stem}.jpg')
        link = dict(
            imagePath=f'../../card/{stem}.jpg',
            imageHash=hash_file(workspace.root / f'card/{stem}.jpg'),
        )
        workspace.write(f'out/labelme/{stem}-2.json', json.dumps(dict(shapes=[shape]) | link))
    (workspace.root / 'card').rename(workspace.root / 'flight7')
    (workspace.root / 'flight7/c.jpg').unlink()
    for index, stem in enumerate('bc'):  # a second memory card at the same path
        workspace.write(f'card/{stem}.jpg', workspace.generate_pixels(index))
    monkeypatch.chdir(workspace.root)
    result = workspace.convert('out/labelme', flight='[ab]')
    assert set(workspace.read_boxes()) == {'flight7/a.jpg', 'flight7/b.jpg'}
    assert 'c-2.json: skipped: ../../card/c.jpg is not the annotated image' in str(result)
