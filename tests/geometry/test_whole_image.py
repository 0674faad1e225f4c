import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plinspect_mm.geometry.tiling import InstanceStitcher, Tiler
from plinspect_mm.structures import rle

IMAGE_WH = (800, 800)
TOWER, STRING, DAMPER = (100, 40, 700, 760), (40, 240, 760, 280), (240, 240, 270, 270)


def merge_detections(pieces, whole, overlap=0, with_masks=False):
    """Merge (box, score[, label]) rows. Each 200 px tile detects its part of each piece."""

    def make_arrays(rows, origin_xy, scale):
        boxes = (np.array([row[0] for row in rows]).reshape(-1, 4) - origin_xy * 2) // scale
        masks = np.zeros((len(rows), 200, 200), bool)
        for mask, (left, top, right, bottom) in zip(masks, boxes.clip(0), strict=True):
            mask[top:bottom, left:right] = True
        scores, labels = np.array([row[1] for row in rows]), [sum(row[2:]) for row in rows]
        return boxes, scores, np.array(labels, int), masks if with_masks else None

    stitcher, tiler = InstanceStitcher(IMAGE_WH), Tiler((200, 200), overlap, whole_image=True)
    for tile in tiler.compute_tiles(IMAGE_WH):
        stitcher.add(tile, *make_arrays(pieces, tile.box_xyxy[:2], 1))
    ((view, _),) = tiler.run_whole_image(np.zeros((*IMAGE_WH, 3), np.uint8), lambda tiles: tiles)
    stitcher.add_whole_image(view, *make_arrays(whole, (0, 0), 4))
    instances = stitcher.finish()
    boxes = list(map(tuple, instances.boxes_xyxy.tolist()))
    for box, mask in zip(boxes, instances.masks or [], strict=with_masks):
        y, x = np.nonzero(rle.decode(mask))
        assert (x.min(), y.min(), x.max() + 1, y.max() + 1) == box
    return list(zip(boxes, instances.scores.astype(float).round(3).tolist(), strict=True))


@pytest.mark.parametrize(
    ('pieces', 'whole', 'expected'),
    [
        pytest.param([], [], [], id='empty'),
        pytest.param([], [(TOWER, 0.7)], [(TOWER, 0.7)], id='missed-by-tiles'),
        pytest.param([(TOWER, 0.7)], [], [(TOWER, 0.7)], id='missed-by-whole-image'),
        pytest.param(
            [(DAMPER, 0.9)],
            [(TOWER, 0.7), ((232, 248, 260, 280), 0.8)],
            [(DAMPER, 0.9), (TOWER, 0.7)],
            id='small-object-in-large-one',
        ),
        pytest.param(
            [(TOWER, 0.6)], [((92, 48, 712, 740), 0.8)], [(TOWER, 0.8)], id='complete-in-tiles'
        ),
        pytest.param(
            [((100, 40, 400, 200), 0.9), ((400, 600, 600, 760), 0.5)],
            [(TOWER, 0.7)],
            [(TOWER, 0.9)],
            id='truncated-fragments',
        ),
        pytest.param(
            [((100, 40, 700, 600), 0.9)], [(TOWER, 0.7)], [(TOWER, 0.9)], id='truncated-duplicate'
        ),
        pytest.param(
            [((40, 240, 170, 280), 0.6), ((220, 240, 740, 280), 0.6)],
            [(STRING, 0.7)],
            [(STRING, 0.7)],
            id='segments',
        ),
        pytest.param(
            [((200, 40, 400, 200), 0.9)],
            [(TOWER, 0.1)],
            [((200, 40, 400, 200), 0.9), (TOWER, 0.1)],
            id='weak-whole-image-box',
        ),
        pytest.param(
            [((200, 40, 400, 200), 0.9, 1)],
            [(TOWER, 0.7)],
            [((200, 40, 400, 200), 0.9), (TOWER, 0.7)],
            id='other-class',
        ),
    ],
)
@pytest.mark.parametrize('with_masks', [False, True])
def test_each_object_is_selected_once(pieces, whole, expected, with_masks):
    assert merge_detections(pieces, whole, with_masks=with_masks) == expected


def test_parallel_objects_with_overlapping_boxes_stay_separate():
    strings = [((20, 20, 160, 160), 0.9), ((40, 20, 180, 160), 0.8)]
    assert merge_detections(strings, strings) == strings


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([0, 32]))
def test_perfect_detections_of_any_size_merge_to_the_ground_truth(seed, overlap):
    rng = np.random.default_rng(seed)
    sizes_wh = 4 * (2 ** rng.uniform(2, 7.5, (6, 2))).astype(int)
    origins_xy = 4 * rng.integers(0, 200 - sizes_wh // 4)
    boxes = np.hstack([origins_xy, origins_xy + sizes_wh]).tolist()
    objects = [(tuple(box), 0.9, label) for label, box in enumerate(boxes)]
    assert sorted(merge_detections(objects, objects, overlap)) == sorted(x[:2] for x in objects)


@pytest.mark.parametrize(
    ('whole_image', 'has_masks', 'image_hw', 'expected_sizes'),
    [
        (None, False, (400, 1000), [(100, 40)]),
        (None, False, (1000, 400), [(20, 50)]),
        (None, False, (50, 100), []),
        (None, True, (400, 1000), []),
        (True, True, (400, 1000), [(100, 40)]),
        (False, False, (400, 1000), []),
    ],
)
def test_pass_runs_by_default_for_boxes_in_a_large_image(
    whole_image, has_masks, image_hw, expected_sizes
):
    tiler, image = Tiler((100, 50), whole_image=whole_image), np.zeros((*image_hw, 3), np.uint8)
    results = tiler.run_whole_image(image, lambda tiles: tiles, has_masks)
    assert [view.size_wh for view, _ in results] == expected_sizes
