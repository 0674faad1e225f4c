from datetime import datetime, timedelta

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from plinspect_mm.annotations.split_names import find_split_names


def get_names(result, split):
    return {image.name.removesuffix('.jpg') for image in result.photos if image.split == split}


def write_with_exif(workspace, stem, seconds=None, meters_north=None):
    exif = Image.Exif()
    if seconds is not None:
        time = datetime(2024, 5, 1) + timedelta(seconds=seconds)
        exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = time.strftime('%Y:%m:%d %H:%M:%S')
    if meters_north is not None:
        latitude = 47.0, *map(float, divmod(round(meters_north / 30.9, 3), 60))
        exif.get_ifd(IFD.GPSInfo).update(
            {
                GPS.GPSLatitudeRef: 'N',
                GPS.GPSLatitude: latitude,
                GPS.GPSLongitudeRef: 'E',
                GPS.GPSLongitude: (8.0, 0.0, 0.0),
            }
        )
    workspace.write_images(f'{stem}.jpg', exif=exif)
    workspace.write_labelme(stem)


@pytest.mark.parametrize(
    ('names', 'expected'),
    [
        ('Train valid test2017', 'train val test'),
        ('instances_val2017 obj_train_data test_images', 'val train test'),
        ('test-flight-3 flight-4 contest trainval', '- - - -'),
        ('train val test-flight-3', 'train val -'),
        ('train-station test_site', '- -'),
        ('pole_train pole_test', 'train test'),
        ('train val_night', 'train val'),
        ('train_north val_south test_east', 'train val test'),
    ],
)
def test_split_names(names, expected):
    splits = find_split_names(names.split())
    assert [splits.get(name, '-') for name in names.split()] == expected.split()


@pytest.mark.parametrize('seed', range(3))
def test_related_images_stay_on_one_side(workspace, seed):
    groups = [('a', 'a_aug1', 'a_jpg.rf.0f'), ('04_100', '4_900'), ('DJI_0041', 'DJI_0042')]
    for stem in (*'pqrstuvw', *(stem for group in groups for stem in group)):
        workspace.write_labelme(stem)
    workspace.write('b.jpg', workspace.generate_pixels(1))
    workspace.write('c.jpg', workspace.generate_pixels(1, (300, 150))[:, ::-1] // 2)
    for stem in 'bc':
        workspace.write_labelme(stem)
    for stem, seconds, meters in [
        ('d', 0, None),
        ('e', 60, None),
        ('f', 4000, 0),
        ('g', 10**6, 20),
    ]:
        write_with_exif(workspace, stem, seconds, meters)
    result = workspace.convert(seed=seed)
    val_names = get_names(result, 'val')
    assert len(val_names) in (6, 7)
    assert all(len({x in val_names for x in group}) == 1 for group in [*groups, 'bc', 'de', 'fg'])
    assert '14 groups' in str(result) == str(workspace.convert(seed=seed))


@pytest.mark.parametrize('other_count', [0, 1])
def test_single_flight_is_split_into_contiguous_blocks(workspace, other_count):
    for number in range(1, 41):
        workspace.write_labelme(f'DJI_{number:04}')
    for index in range(other_count):
        workspace.write_labelme(f'other{index}')
    result = workspace.convert()
    numbers = sorted(int(name[4:]) for name in get_names(result, 'val') if 'DJI' in name)
    assert len(numbers) in (11, 12) and np.ptp(numbers) == len(numbers) - 1
    assert 'val is a contiguous block' in str(result)


def test_single_flight_is_cut_between_towers(workspace):
    for index in range(21):
        tower, shot = divmod(index, 3)
        write_with_exif(workspace, f'DJI_{index:04}', 40 * index, 300 * tower + 10 * shot)
    numbers = sorted(int(name[4:]) for name in get_names(workspace.convert(val=0.35), 'val'))
    assert numbers == list(range(numbers[0], numbers[0] + 6)) and numbers[0] % 3 == 0


@pytest.mark.parametrize('split', ['test', 'val'])
def test_held_out_directory_is_kept_without_a_train_directory(workspace, split):
    for stem in (f'{split}/a', f'{split}/b', 'c', 'more/d', 'test-flight-3/e'):
        workspace.write_labelme(stem)
    result = workspace.convert()
    assert get_names(result, split) == {f'{split}/a', f'{split}/b'}
    assert len(get_names(result, 'train')) == {'test': 2, 'val': 3}[split]


@pytest.mark.parametrize('split', ['test', 'val'])
def test_dataset_that_is_all_held_out_is_not_trained_on(workspace, split):
    for stem in 'abc':
        workspace.write_labelme(f'{split}/{stem}')
    assert 'nothing to train on' in str(workspace.convert())
    assert (len(workspace.read_boxes(split)), workspace.read_boxes('train')) == (3, {})
    assert f'annotations/{split}.json' in (workspace.out / 'config.py').read_text()
    assert len(get_names(workspace.convert(split), 'train')) == 2


def test_given_split_is_kept_and_its_leak_reported(workspace):
    for stem, seed in {'train/a': 0, 'train/b': 1, 'val/c': 1, 'val/d': 2}.items():
        workspace.write(f'{stem}.jpg', workspace.generate_pixels(seed))
        workspace.write_labelme(stem)
    result = workspace.convert()
    assert [line.split(':')[0] for line in result.notes.lines if 'leak' in line] == ['val/c.jpg']
    assert get_names(result, 'val') == {'val/c', 'val/d'}
