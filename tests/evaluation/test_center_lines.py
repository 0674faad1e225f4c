import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist
from skimage.morphology import thin

from plinspect_mm.evaluation.functional.center_lines import thin_mask
from plinspect_mm.evaluation.functional.packed_masks import count_matches, pack_mask


@pytest.mark.parametrize('width', [5, 128, 150])  # words have 64 pixels
@pytest.mark.parametrize('blur', [0, 1, 2, 9])
def test_thinning_matches_scikit_image(blur, width):
    mask = gaussian_filter(np.random.default_rng(blur).normal(size=(70, width)), blur) > 0
    np.testing.assert_array_equal(thin_mask(pack_mask(mask)), pack_mask(thin(mask)))


@pytest.mark.parametrize('tolerance', [0, 1.5, 4, 5, 9.9, 70, 1e9])
def test_count_matches_equals_pairwise_distances(tolerance):
    masks = np.random.default_rng(0).random((2, 30, 192)) < [[[0.1]], [[0.02]]]
    masks[1, :, 80:] = False
    expected = (cdist(*map(np.argwhere, masks)).min(axis=1) <= tolerance).sum()
    assert count_matches(*map(pack_mask, masks), tolerance) == expected
    assert count_matches(*map(pack_mask, masks[..., ::-1]), tolerance) == expected
