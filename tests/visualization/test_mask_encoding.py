import numpy as np
import pytest

from plinspect_mm.errors import BadImageError
from plinspect_mm.visualization.overlay import encode_mask


def test_mask_beyond_the_png_limit_is_an_error_of_its_image():
    with pytest.raises(BadImageError, match=r'1000001x1, exceeds the limit of \.png outputs'):
        encode_mask(np.zeros((1, 1_000_001), bool))
