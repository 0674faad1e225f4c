import itertools
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch

from plinspect_mm.models.layers.homographies import Homographies, project_points
from plinspect_mm.models.necks.mvgt import MVGT, Warper
from plinspect_mm.models.utils.padding import Padding, get_cell_centers


def make_gaussian_blob(x, y, size_hw=(41, 57)):
    centers = get_cell_centers(torch.empty(size_hw))
    return (-(centers - torch.tensor([x, y])).square().sum(-1) / 8).exp()[None, None]


def compute_centroid(image):
    return (get_cell_centers(image) * image[..., None]).sum((0, 1)) / image.sum()


def randomize_parameters(neck):
    for parameter in neck.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return neck


@pytest.mark.parametrize('num_views', range(7))
def test_mvgt_is_the_identity_at_initialization(num_views):
    features = [torch.randn(2, 4, 9, 13), torch.randn(2, 8, 5, 7)]
    result = MVGT([4, 8], num_views)(features)
    torch.testing.assert_close(list(result), features, atol=0, rtol=0)


@pytest.mark.parametrize(
    'center_xy', [(8.5, 7.5), (48.5, 8.5), (28.5, 20.5), (9.5, 33.5), (47.5, 32.5)]
)
def test_unwarp_restores_positions_in_every_view(center_xy):
    feature = make_gaussian_blob(*center_xy)
    warper = Warper(feature, Homographies(6, learnable=False)(), None)
    for restored in warper.unwarp(warper.warp(feature))[0, :, 0]:
        assert compute_centroid(restored).tolist() == pytest.approx(center_xy, abs=0.25)
        assert restored.sum() == pytest.approx(feature.sum().item(), rel=0.1)


def test_views_and_their_unwarped_gradients_differ():
    feature = torch.cat([make_gaussian_blob(10.5, 9.5), make_gaussian_blob(46.5, 9.5)], dim=1)
    warper = Warper(feature, Homographies(6, learnable=False)(), None)
    views = warper.warp(feature)
    for first, second in itertools.combinations(views[0], 2):
        assert (
            max((compute_centroid(first[n]) - compute_centroid(second[n])).norm() for n in range(2))
            > 1
        )
    edges = warper.unwarp(views - views.roll(1, dims=-1))
    for first, second in itertools.combinations(edges[0], 2):
        assert (first - second).abs().max() > 0.005


def test_warp_matches_opencv_warp_perspective():
    feature, (height, width) = make_gaussian_blob(20.5, 12.5), (41, 57)
    matrices = Homographies(6, learnable=False)()
    views = Warper(feature, matrices, None).warp(feature)[0, :, 0]
    to_pixels = np.array([[width, 0, width - 1], [0, height, height - 1], [0, 0, 2]]) / 2
    for matrix, view in zip(matrices[0].numpy(), views, strict=True):
        assert np.abs(matrix[2, :2]).sum() > 0.1  # not merely affine
        in_pixels = to_pixels @ matrix @ np.linalg.inv(to_pixels)
        expected = cv2.warpPerspective(feature[0, 0].numpy(), in_pixels, (width, height))
        np.testing.assert_allclose(view, expected, atol=0.02)


def test_learned_homographies_keep_corners_in_bounds_and_are_invertible():
    torch.manual_seed(0)
    homographies = Homographies(6, learnable=True)
    corners = torch.tensor([[[[-1.0, -1], [1, -1]], [[-1, 1], [1, 1]]]])
    for _ in range(20):
        for parameter in homographies.parameters():
            torch.nn.init.normal_(parameter, std=5)
        to_view, to_image = homographies()
        assert project_points(to_view, corners).abs().max() <= 1 + 1e-5
        torch.testing.assert_close(to_view @ to_image, torch.eye(3).expand(6, 3, 3))


@pytest.mark.parametrize('learnable', [False, True])
def test_only_learnable_homographies_get_a_gradient(learnable):
    neck = randomize_parameters(MVGT([4], learnable=learnable))
    neck([torch.randn(1, 4, 9, 9)])[0].square().sum().backward()
    for parameter in neck.homographies.parameters():
        assert (parameter.grad is not None and bool(parameter.grad.all())) == learnable


def test_valid_region_is_invariant_to_padding():
    torch.manual_seed(0)
    neck, unpadded = randomize_parameters(MVGT([4], 6)), torch.randn(1, 4, 9, 13)
    batch = 100 * torch.randn(2, 4, 16, 20)
    batch[0, :, :9, :13] = unpadded
    (padded,) = neck([batch], Padding((125, 160), [(70, 99), (125, 160)]))
    torch.testing.assert_close(padded[:1, :, :9, :13], neck([unpadded])[0], atol=1e-3, rtol=1e-3)


def test_invalid_arguments_raise():
    with pytest.raises(ValueError, match=r'num_views must be in \[0, 6\], got 7'):
        MVGT([4], 7)
    with pytest.raises(ValueError, match='expected 1 feature levels, as in in_channels, got 2'):
        MVGT([4])([torch.zeros(1, 4, 2, 2)] * 2)


def test_detector_forward_is_wrapped_once_and_only_after_an_mvgt_is_built():
    script = """
from plinspect_mm.models import MVGT, AMMEncoder, BiFPN, CDGFA, TiledDetector
from mmdet.models.detectors import BaseDetector

BiFPN([4], 4)
upstream_forward = BaseDetector.forward
assert not hasattr(upstream_forward, '__wrapped__')
MVGT([4]), MVGT([4])
assert BaseDetector.forward.__wrapped__ is upstream_forward
"""
    process = subprocess.run([sys.executable, '-c', script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
