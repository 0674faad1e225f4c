import tracemalloc

import numpy as np
import pytest

from plinspect_mm.annotations.grouping import (
    ImageFeatures,
    find_groups,
    link_camera_numbers,
    link_named_flights,
    link_near_duplicates,
    link_positions,
)


def find_groups_by_flooding(is_linked):
    groups = np.arange(len(is_linked))
    for _ in groups:
        groups = np.where(is_linked, groups, len(groups)).min(axis=1)
    return np.unique(groups, return_inverse=True)[1]


@pytest.mark.parametrize('max_meters', [5, 20, 30])
def test_blockwise_search_equals_the_full_distance_matrix(max_meters):
    meters_xy = np.random.default_rng(0).uniform(0, 400, (300, 2))
    degrees = np.degrees(meters_xy / 6_371_000)
    images = [ImageFeatures('', np.empty(0), position=tuple(position)) for position in degrees]
    distances = np.linalg.norm(meters_xy[:, None] - meters_xy, axis=2)
    np.testing.assert_array_equal(
        find_groups(300, link_positions(images, max_meters)),
        find_groups_by_flooding(distances <= max_meters),
    )


def test_near_duplicate_search_takes_linear_memory():
    def measure_peak_memory(count):
        images = [ImageFeatures('', np.full((32, 32), 1 / 32, np.float32))] * count
        tracemalloc.start()
        groups = find_groups(count, link_near_duplicates(images))
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert not groups.any()
        return peak_bytes

    measure_peak_memory(2)  # imports SciPy
    assert measure_peak_memory(1200) < 5 * measure_peak_memory(300)


@pytest.mark.parametrize(
    ('first', 'second', 'expected'),
    [
        ('DJI_0009.JPG', 'DJI_0010.JPG', True),
        ('DSC01999.jpg', 'DSC02000.jpg', True),
        ('north_IMG_0001.jpg', 'north_IMG_0002.jpg', True),
        ('DJI_20240101120000_0001_V.JPG', 'DJI_20240101120005_0002_V.JPG', True),
        ('DJI_0001_JPG.rf.0f.jpg', 'DJI_0002_JPG.rf.1e.jpg', True),
        ('frame_000001.png', 'frame_000002.png', True),
        ('DJI_0001.JPG', 'DJI_0003.JPG', False),
        ('DJI_0001.JPG', 'IMG_0002.JPG', False),
        ('card1/DJI_0001.JPG', 'card2/DJI_0002.JPG', False),
        ('0001.jpg', '0002.jpg', False),
    ],
)
def test_consecutive_camera_numbers_are_linked(first, second, expected):
    images = [ImageFeatures(name, np.empty(0)) for name in (first, second)]
    assert len(link_camera_numbers(images, max_step=1)) == expected


@pytest.mark.parametrize('checksum', ['53c1d48c', '53c1d48c0a1b2c3d'])  # format versions 1 and 2
def test_frames_of_one_video_are_one_flight(checksum):
    names = [f'frames/{video}-{checksum}/{index:06}.jpg' for video in 'ab' for index in (0, 90)]
    links = link_named_flights([ImageFeatures(name, np.empty(0)) for name in names], None)
    assert find_groups(4, links).tolist() == [0, 0, 1, 1]
