import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plinspect_mm.geometry.raster import resize_map
from plinspect_mm.geometry.tiling import InstanceStitcher, Tiler
from plinspect_mm.structures import rle

sizes = st.tuples(st.integers(1, 70), st.integers(1, 70))


@st.composite
def tilers(draw, min_size=1):
    size_wh = draw(st.tuples(st.integers(min_size, 50), st.integers(min_size, 50)))
    overlap = draw(st.integers(0, (min(size_wh) - 1) * 2 // 3))
    return Tiler(size_wh, overlap, draw(st.integers(1, 5)), draw(st.booleans()))


def stitch_masks(gt_masks, tiler, with_masks=True, output_wh=None, labels=None):
    """Stitch the per-tile output of a perfect detector for (N, H, W) masks."""
    stitcher = InstanceStitcher(gt_masks.shape[:0:-1])
    labels = np.zeros(len(gt_masks), int) if labels is None else np.array(labels)
    for tile, crop in tiler.run(gt_masks.transpose(1, 2, 0), lambda tiles: tiles):
        is_visible = crop.any((0, 1))
        masks = crop.transpose(2, 0, 1)[is_visible]
        boxes = np.reshape([compute_box(mask) for mask in masks], (-1, 4))
        stitcher.add(
            tile, boxes, np.ones(len(masks)), labels[is_visible], masks if with_masks else None
        )
    return stitcher.finish(output_wh)


def compute_box(mask):
    y, x = np.nonzero(mask)
    return x.min(), y.min(), x.max() + 1, y.max() + 1


def serialize_masks(masks):
    return sorted(np.ascontiguousarray(mask).tobytes() for mask in masks)


def draw_wires(slope, offsets, width, size_wh=(400, 300)):
    y, x = np.mgrid[: size_wh[1], : size_wh[0]]
    across = np.floor(y - slope * x)
    return np.array([(across >= offset) & (across < offset + width) for offset in offsets])


def test_default_grid_is_four_by_four_at_4k():
    boxes = [tile.box_xyxy for tile in Tiler().compute_tiles((3840, 2160))]
    assert len(boxes) == 16
    assert (boxes[1], boxes[-1]) == ((960, 0, 1920, 540), (2880, 1620, 3840, 2160))


def test_edge_tiles_are_padded_with_zeros_and_batched():
    batches = []
    tiler = Tiler((4, 4), batch_size=3)
    list(tiler.run(np.ones((5, 6, 1)), lambda tiles: batches.append(tiles) or tiles))
    assert [batch.shape for batch in batches] == [(3, 4, 4, 1), (1, 4, 4, 1)]
    assert np.concatenate(batches).sum((1, 2, 3)).tolist() == [16, 8, 4, 2]


@pytest.mark.parametrize(
    'settings', [{'overlap': 540}, {'overlap': -1}, {'overlap': 0.2}, {'batch_size': 0}]
)
def test_tiler_rejects_invalid_settings(settings):
    with pytest.raises(ValueError, match=r'overlap|batch'):
        Tiler(**settings)


@given(sizes, tilers())
def test_stitched_dense_map_equals_input(image_wh, tiler):
    gt_map = np.random.default_rng(0).random((*image_wh[::-1], 2))
    canvas = np.full((2, *image_wh[::-1]), np.nan)
    for tile, result in tiler.run(gt_map, lambda tiles: tiles.transpose(0, 3, 1, 2)):
        tile.paste(result, canvas)
    np.testing.assert_array_equal(canvas.transpose(1, 2, 0), gt_map)


@given(sizes, tilers(min_size=9), st.integers(0, 99))
def test_stitched_instance_masks_cover_exactly_the_input(image_wh, tiler, seed):
    gt_masks = np.random.default_rng(seed).random((2, *image_wh[::-1])) < [[[0.03]], [[0.7]]]
    stitched = rle.union(stitch_masks(gt_masks, tiler).masks, image_wh)
    np.testing.assert_array_equal(rle.decode(stitched), gt_masks.any(0))


@given(tilers(min_size=16), st.floats(-1, 1), st.integers(1, 4), st.booleans())
def test_each_wire_becomes_one_complete_instance(tiler, slope, width, is_steep):
    gt_masks = draw_wires(slope, [20, 32, 44], width, (90, 70))
    gt_masks = gt_masks.transpose(0, 2, 1) if is_steep else gt_masks
    assert serialize_masks(map(rle.decode, stitch_masks(gt_masks, tiler).masks)) == serialize_masks(
        gt_masks
    )


@pytest.mark.parametrize('overlap', [0, 20])
def test_parallel_and_crossing_wire_masks_stay_separate(overlap):
    gt_masks = np.concatenate([draw_wires(0.75, [-12, -6, 0, 6], 2), draw_wires(-0.6, [280], 2)])
    instances = stitch_masks(gt_masks, Tiler((100, 75), overlap))
    assert serialize_masks(map(rle.decode, instances.masks)) == serialize_masks(gt_masks)


@pytest.mark.parametrize('overlap', [0, 20])
def test_boxes_of_parallel_diagonal_wires_stay_separate(overlap):
    gt_masks = draw_wires(0.4, [10, 22, 34], 4)
    instances = stitch_masks(gt_masks, Tiler((130, 300), overlap), with_masks=False)
    assert sorted(map(tuple, instances.boxes_xyxy)) == sorted(map(compute_box, gt_masks))


@pytest.mark.parametrize('overlap', [0, 3, 30])
@pytest.mark.parametrize('with_masks', [False, True])
def test_split_object_is_joined_and_its_neighbors_are_not(overlap, with_masks):
    boxes = [(60, 70, 130, 120), (10, 10, 30, 30), (80, 5, 96, 25), (104, 5, 120, 25)]
    gt_masks = np.zeros((len(boxes), 200, 200), bool)
    for mask, (left, top, right, bottom) in zip(gt_masks, boxes, strict=True):
        mask[top:bottom, left:right] = True
    instances = stitch_masks(gt_masks, Tiler((100, 100), overlap), with_masks)
    assert sorted(map(tuple, instances.boxes_xyxy)) == sorted(boxes)


def test_objects_of_different_classes_are_not_joined():
    gt_masks = np.zeros((2, 10, 20), bool)
    gt_masks[0, :, :10] = gt_masks[1, :, 10:] = True
    assert sorted(stitch_masks(gt_masks, Tiler((10, 10)), labels=[0, 1]).labels) == [0, 1]


def test_pieces_that_end_before_the_seam_are_joined():
    gt_masks = draw_wires(0.5, [20, 50], 3)
    gt_masks[:, :, 197:203] = False
    assert len(stitch_masks(gt_masks, Tiler((200, 300))).masks) == 2


@pytest.mark.parametrize('output_wh', [(800, 600), (277, 190)])
def test_instances_are_scaled_to_output_size(output_wh):
    gt_masks = draw_wires(0.5, [20], 5)
    instances = stitch_masks(gt_masks, Tiler((150, 120)), output_wh=output_wh)
    np.testing.assert_array_equal(
        rle.decode(instances.masks[0]), resize_map(gt_masks, output_wh)[0]
    )
    scale = np.divide(output_wh, (400, 300))
    assert instances.boxes_xyxy[0] == pytest.approx(np.tile(scale, 2) * compute_box(gt_masks[0]))
