import json

import numpy as np
import pytest
from PIL import Image

from plinspect_mm import convert
from plinspect_mm.annotations import AnnotationError
from plinspect_mm.datasets import LabelMePolygonDataset
from plinspect_mm.errors import BadImageError

TRIANGLE = [[0, 0], [20, 0], [20, 10]]


def write_image(directory, document, encoding='utf-8', stem='杆塔', **save_options):
    directory.mkdir(exist_ok=True)
    Image.new('RGB', (40, 20)).save(directory / f'{stem}.JPG', **save_options)
    (directory / f'{stem}.json').write_text(json.dumps(document), encoding)


def load_dataset(directory):
    return LabelMePolygonDataset(data_prefix=dict(img=str(directory)))


def load_boxes(directory):
    return [instance['bbox'] for instance in load_dataset(directory).get_data_info(0)['instances']]


@pytest.mark.parametrize('encoding', ['utf-8', 'utf-8-sig', 'utf-16'])
def test_class_names_match_regardless_of_case_and_whitespace(tmp_path, encoding):
    shapes = [dict(label=name, points=TRIANGLE) for name in ('cable', 'Cable ', 'tower')]
    shapes.append(dict(label='tower', points=[[1, 1]], shape_type='point'))
    write_image(tmp_path, dict(shapes=shapes), encoding)
    assert load_boxes(tmp_path) == [[0, 0, 20, 10]] * 2


@pytest.mark.parametrize(
    ('size_wh', 'expected'), [((40, 80), [0, 0, 10, 5]), ((40, 20), [10, 0, 20, 20])]
)
def test_dataset_and_convert_agree_on_an_exif_rotated_image(tmp_path, size_wh, expected):
    exif = Image.Exif()
    exif[0x0112] = 6
    document = dict(shapes=[dict(label='cable', points=TRIANGLE)])
    document.update(imageWidth=size_wh[0], imageHeight=size_wh[1])
    for stem in 'ab':
        write_image(tmp_path / 'in', document, stem=stem, exif=exif)
    with pytest.warns(UserWarning, match=r'a\.json'):
        assert load_boxes(tmp_path / 'in') == [expected]
    converted = convert(tmp_path / 'in', tmp_path / 'out').photos[0]
    assert (converted.size_wh, list(converted.labels[0].shape.bounds)) == ((20, 40), expected)


def test_line_strip_is_stroked_and_not_filled(tmp_path):
    shape = dict(label='cable', points=[[0, 5], [30, 5]], shape_type='linestrip', width=2)
    write_image(tmp_path, dict(shapes=[shape]))
    (instance,) = load_dataset(tmp_path).get_data_info(0)['instances']
    corners = np.reshape(instance['mask'], (-1, 2)).tolist()
    assert sorted(corners) == [[0, 4], [0, 6], [30, 4], [30, 6]]


@pytest.mark.parametrize(
    ('shape', 'message'),
    [(dict(points=TRIANGLE, shape_type='rectangle'), 'rectangle'), (dict(points='x'), 'points')],
)
def test_unusable_wire_raises_an_error_that_names_the_file(tmp_path, shape, message):
    write_image(tmp_path, dict(shapes=[dict(shape, label='cable')]))
    with pytest.raises(AnnotationError, match=rf'杆塔\.json.*{message}'):
        load_dataset(tmp_path)


def test_damaged_image_raises_an_error_that_names_it(tmp_path):
    write_image(tmp_path, dict(shapes=[]))
    (tmp_path / '杆塔.JPG').write_bytes(b'no image')
    with pytest.raises(BadImageError, match=r'杆塔\.JPG'):
        load_dataset(tmp_path)


def test_two_point_polygon_is_skipped_and_makes_no_negative(tmp_path):
    segment, triangle = (dict(label='cable', points=x) for x in (TRIANGLE[:2], TRIANGLE))
    write_image(tmp_path, dict(shapes=[segment, triangle]), stem='a')
    write_image(tmp_path, dict(shapes=[segment]), stem='b')
    with pytest.warns(UserWarning, match=r'has no area.*a\.json'):
        dataset = load_dataset(tmp_path)
    assert (len(dataset), len(dataset.get_data_info(0)['instances'])) == (1, 1)
