import numpy as np
import pytest

from plinspect_mm.geometry.raster import resize_image


@pytest.mark.parametrize('size_wh', [(240, 180), (160, 120), (112, 84), (60, 45), (201, 300)])
def test_downscaling_keeps_the_position_and_the_total_contrast_of_a_thin_line(size_wh):
    image = np.zeros((360, 480), np.float32)
    image[:, 101] = 1
    resized = resize_image(image, size_wh)
    assert resized.shape == size_wh[::-1]
    assert resized.mean() == pytest.approx(image.mean(), rel=1e-4)
    center = np.average(np.arange(size_wh[0]) + 0.5, weights=resized[0])
    assert center == pytest.approx(101.5 * size_wh[0] / 480, abs=0.5)


@pytest.mark.parametrize('factor', [2, 3, 4, 6])
def test_integer_factor_averages_blocks(factor):
    image = np.random.default_rng(0).random((24, 48), np.float32)
    expected = image.reshape(24 // factor, factor, -1, factor).mean((1, 3))
    np.testing.assert_allclose(resize_image(image, expected.shape[::-1]), expected, atol=1e-6)
