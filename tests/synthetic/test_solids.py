import numpy as np
import pytest

from plinspect_mm.synthetic.fittings import FittingBuilder, StringStyle
from plinspect_mm.synthetic.solids import Camera, SolidScene, compute_rotation

RED, BLUE = np.array([0.0, 0, 200]), np.array([200.0, 0, 0])


def make_scene(azimuth=0.0, elevation=0.0, roll=0.0):
    rotation = compute_rotation(azimuth, elevation, roll)
    return SolidScene(Camera(rotation, np.zeros(3), np.array([100, 100]), 10, 50), np.eye(2)[0])


def test_camera_projects_up_and_shrinks_with_depth():
    points_xy, scales = make_scene().camera.project(np.array([[1, 0, 1], [1, 10, 1]]))
    assert points_xy.tolist() == [[150, 50], [125, 75]]
    assert scales.tolist() == [50, 25]


def test_nearer_solid_hides_a_farther_one():
    scene = make_scene()
    scene.add_tube([(-1, -1, 0), (1, -1, 0)], 0.1, RED)
    scene.add_tube([(0, 1, -1), (0, 1, 1)], 0.1, BLUE)
    blue, _, red, alpha = scene.render((200, 200))[100, 100]
    assert (blue, alpha) == (0, 255)
    assert red > 100


@pytest.mark.parametrize('seed', range(8))
def test_box_of_a_string_is_the_extent_of_its_pixels(seed):
    rng = np.random.default_rng(seed)
    scene = make_scene(*rng.uniform(0, 2 * np.pi, 3))
    style = StringStyle.sample(1.5, 1, rng)
    FittingBuilder(scene, BLUE, rng).add_strings(np.zeros((1, 3)), np.eye(3)[0], style)
    ((name, box_xyxy),) = scene.objects
    y, x = np.nonzero(scene.render((200, 200))[..., 3])
    assert name == 'insulator'
    assert box_xyxy == pytest.approx([x.min(), y.min(), x.max() + 1, y.max() + 1], abs=1.5)


@pytest.mark.parametrize(('elevation', 'expected_count'), [(0.2, 1), (np.pi / 2, 2)])
def test_strings_share_a_box_only_if_they_touch_in_the_image(elevation, expected_count):
    scene, style = make_scene(elevation=elevation), StringStyle(False, 1.0, 0.14, 0.15, RED)
    starts = np.array([[0, -0.25, 0], [0, 0.25, 0]])
    FittingBuilder(scene, BLUE, np.random.default_rng(0)).add_strings(starts, np.eye(3)[0], style)
    assert len(scene.objects) == expected_count
