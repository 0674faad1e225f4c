import tracemalloc

import numpy as np

from plinspect_mm.evaluation.functional.cables import Cables, rasterize_cables
from plinspect_mm.geometry.raster import fill_polygons


def test_crossing_cables_keep_their_own_pixels():
    polygons = np.random.default_rng(0).uniform(-10, 70, (6, 2, 4, 2))
    cables = rasterize_cables((61, 43), polygons)
    for parts, pixels_xy in zip(polygons, cables.pixels_xy, strict=True):
        expected = np.argwhere(fill_polygons(parts, (61, 43)))[:, ::-1]
        np.testing.assert_array_equal(pixels_xy, expected)


def test_memory_does_not_grow_with_a_mask_per_cable():
    polygons = [[[0, y, 999, y + 500, 999, y + 501, 0, y + 1]] for y in range(0, 400, 10)]
    tracemalloc.start()
    cable_count = len(rasterize_cables((1000, 1000), polygons).pixels_xy)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert cable_count == 40
    assert peak_bytes < 6 * 1000**2


def test_regions_of_a_mask_are_its_cables():
    mask = np.zeros((5, 4), bool)
    mask[0, :2] = mask[3:, 3] = True
    assert [x.tolist() for x in Cables(mask).pixels_xy] == [[[0, 0], [1, 0]], [[3, 3], [3, 4]]]
