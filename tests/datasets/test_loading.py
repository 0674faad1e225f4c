import numpy as np
import pytest
import tifffile
from mmdet.registry import TRANSFORMS

from plinspect_mm.datasets import LoadUprightImage
from plinspect_mm.errors import BadImageError


def test_load_upright_image_rescales_and_applies_xmp_orientation(tmp_path):
    rgb = np.random.default_rng(0).integers(256, size=(4, 6, 3), dtype=np.uint16)
    xmp = b'<a tiff:Orientation="6"/>'
    tifffile.imwrite(path := tmp_path / 'a.tif', rgb * 16, extratags=[(700, 'B', len(xmp), xmp)])
    results = TRANSFORMS.build(dict(type='LoadUprightImage'))({'img_path': str(path)})
    np.testing.assert_array_equal(results['img'], np.rot90(rgb, -1)[..., ::-1])
    assert results['ori_shape'] == results['img_shape'] == (6, 4)


def test_load_upright_image_names_damaged_file(tmp_path):
    (path := tmp_path / 'damaged.jpg').write_bytes(b'\xff\xd8\xff')
    with pytest.raises(BadImageError, match=r'damaged\.jpg'):
        LoadUprightImage()({'img_path': str(path)})
