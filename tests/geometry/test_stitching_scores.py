import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plinspect_mm.geometry.tiling import InstanceStitcher, Tiler
from plinspect_mm.structures import rle

IMAGE_WH = (300, 100)
with_and_without_masks = pytest.mark.parametrize('with_masks', [False, True])


def stitch_pieces(pieces, with_masks, overlap=0):
    """Stitch (tile index, box, score) pieces from a row of 100 px tiles into (box, score) pairs."""
    stitcher = InstanceStitcher(IMAGE_WH)
    for tile_index, tile in enumerate(Tiler((100, 100), overlap).compute_tiles(IMAGE_WH)):
        tile_pieces = [piece for piece in pieces if piece[0] == tile_index]
        boxes = np.array([box for _, box, _ in tile_pieces], int).reshape(-1, 4)
        boxes -= tile.box_xyxy[:2] * 2
        masks = np.zeros((len(boxes), 100, 100), bool)
        for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
            mask[top:bottom, left:right] = True
        scores = np.array([score for *_, score in tile_pieces], np.float32)
        stitcher.add(tile, boxes, scores, np.zeros(len(boxes)), masks if with_masks else None)
    instances = stitcher.finish()
    boxes = [tuple(box) for box in instances.boxes_xyxy.tolist()]
    for box, mask in zip(boxes, instances.masks or [], strict=with_masks):
        y, x = np.nonzero(rle.decode(mask))
        assert (x.min(), y.min(), x.max() + 1, y.max() + 1) == box
    return list(zip(boxes, instances.scores.astype(float).round(3).tolist(), strict=True))


@with_and_without_masks
@pytest.mark.parametrize('scores', [(0.9, 0.04), (0.9, 0.25), (0.4, 0.1), (0.2, 0.02)])
def test_weak_piece_does_not_extend_confident_box(with_masks, scores):
    boxes = [(70, 40, 100, 60), (100, 40, 190, 60)]
    pieces = [(0, boxes[0], scores[0]), (1, boxes[1], scores[1])]
    assert stitch_pieces(pieces, with_masks) == list(zip(boxes, scores, strict=True))


@with_and_without_masks
@pytest.mark.parametrize(
    'scores', [(0.95, 0.3), (0.5, 0.45), (0.32, 0.28), (0.59, 0.29), (0.16, 0.14), (0.04, 0.03)]
)
def test_halves_with_comparable_scores_are_joined(with_masks, scores):
    pieces = [(0, (70, 40, 100, 60), scores[0]), (1, (100, 40, 190, 60), scores[1])]
    assert stitch_pieces(pieces, with_masks) == [((70, 40, 190, 60), scores[0])]


@with_and_without_masks
@pytest.mark.parametrize(
    ('scores', 'expected_box'),
    [((0.9, 0.03, 0.8), (70, 40, 100, 60)), ((0.9, 0.35, 0.2), (70, 40, 200, 60))],
)
def test_chain_of_pieces_ends_at_weak_piece(with_masks, scores, expected_box):
    boxes = [(70, 40, 100, 60), (100, 40, 200, 60), (200, 40, 230, 60)]
    pieces = list(zip(range(3), boxes, scores, strict=True))
    assert stitch_pieces(pieces, with_masks)[0] == (expected_box, 0.9)


@with_and_without_masks
def test_weak_piece_does_not_take_match_of_confident_piece(with_masks):
    # The weak piece is exactly aligned with the first piece, and the true half barely touches it.
    pieces = [
        (0, (70, 20, 100, 50), 0.9),
        (1, (100, 48, 130, 80), 0.5),
        (1, (100, 20, 190, 50), 0.28),
    ]
    assert stitch_pieces(pieces, with_masks)[0] == ((70, 20, 130, 80), 0.9)


@with_and_without_masks
def test_weak_duplicate_in_overlap_is_removed(with_masks):
    pieces = [(0, (50, 40, 95, 60), 0.9), (1, (70, 40, 96, 60), 0.1)]
    assert stitch_pieces(pieces, with_masks, overlap=30) == [((50, 40, 95, 60), 0.9)]


@settings(max_examples=30, deadline=None)
@given(st.integers(0, 10**6), st.booleans())
def test_confident_instances_are_independent_of_weak_pieces(seed, with_masks):
    rng = np.random.default_rng(seed)
    pieces = []
    for tile_index, top in rng.integers((3, 70), size=(20, 2)).tolist():
        left, right = 100 * tile_index + rng.choice([[0, 40], [60, 100], [0, 100]])
        pieces.append((tile_index, (left, top, right, top + 30), round(rng.random() ** 2, 3)))
    strong_pieces = [piece for piece in pieces if piece[2] >= 0.3]
    actual, expected = (
        [instance for instance in stitch_pieces(subset, with_masks) if instance[1] >= 0.6]
        for subset in (pieces, strong_pieces)
    )
    assert actual == expected
