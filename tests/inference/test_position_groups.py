from collections import Counter

import numpy as np
import pytest

from plinspect_mm.inference.position_groups import group_by_position

METERS_PER_DEGREE = 111_195


def group_offsets(offsets_xy, latitude=0, longitude=10):
    records = []
    for index, (east, north) in enumerate(np.divide(offsets_xy, METERS_PER_DEGREE)):
        east = (longitude + east / np.cos(np.radians(latitude)) + 180) % 360 - 180
        position = {'latitude': latitude + north, 'longitude': east}
        records.append({'id': index, 'camera_position': position})
    return list(group_by_position(records).values())


@pytest.mark.parametrize(('latitude', 'longitude'), [(0, 10), (69, -20), (-17, 180)])
def test_shuffled_orbits_of_towers_are_one_group_each(latitude, longitude):
    rng = np.random.default_rng(0)
    towers, angles = rng.permutation(200) % 10, rng.uniform(0, 2 * np.pi, 200)
    offsets_xy = np.column_stack([150 * towers + 24 * np.cos(angles), 24 * np.sin(angles)])
    groups = group_offsets(offsets_xy, latitude, longitude)
    assert len(set(groups)) == len(set(zip(groups, towers, strict=True))) == 10


def test_images_along_a_line_do_not_chain():
    assert max(Counter(group_offsets([(10 * n, 0) for n in range(100)])).values()) <= 10


def test_frames_and_images_without_a_position_have_no_group():
    frame = {'id': 'a', 'video': 'a.mp4', 'camera_position': {'latitude': 1, 'longitude': 2}}
    assert group_by_position([frame, {'id': 'b'}]) == {}
