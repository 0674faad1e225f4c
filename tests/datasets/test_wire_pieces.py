from plinspect_mm.datasets import SplitWiresIntoPieces

# isort: split
import numpy as np
import pytest
import torch
from mmdet.structures.mask import PolygonMasks
from torchvision.ops import nms


def split_wires(polygons, labels):
    masks = PolygonMasks([[np.array(polygon, float)] for polygon in polygons], 200, 300)
    inputs = {'gt_masks': masks, 'gt_bboxes_labels': np.array(labels, int)}
    return masks, SplitWiresIntoPieces(40)(inputs)


def test_squares_are_centered_on_the_wire_and_clipped_to_the_image():
    _, pieces = split_wires([[0.5, 48.5, 59.5, 48.5, 59.5, 51.5, 0.5, 51.5]], [2])
    expected = [[0, 30, 30, 70], [10, 30, 50, 70], [30, 30, 70, 70]]
    assert pieces['gt_bboxes'].tensor.tolist() == expected
    assert pieces['gt_bboxes_labels'].tolist() == [2] * 3


def test_parallel_diagonal_wires_survive_nms():
    wires = [[0, top, 300, top + 150, 300, top + 153, 0, top + 3] for top in (10, 18, 26)]
    masks, pieces = split_wires(wires, [0] * 3)
    assert len(nms(masks.get_bboxes('hbox').tensor, torch.ones(3), 0.5)) == 1
    boxes, covered = pieces['gt_bboxes'].tensor, np.zeros((200, 300), bool)
    piece_masks = pieces['gt_masks'].to_ndarray()
    for index in nms(boxes, torch.ones(len(boxes)), 0.5).tolist():
        left, top, right, bottom = boxes[index].round().int().tolist()
        covered[top:bottom, left:right] |= piece_masks[index, top:bottom, left:right] > 0
    np.testing.assert_array_equal(covered, masks.to_ndarray().any(0))


@pytest.mark.parametrize('polygons', [[], [[299, 0] * 3]], ids=['no-wire', 'cropped-away'])
def test_image_without_a_wire_has_no_piece(polygons):
    _, pieces = split_wires(polygons, [0] * len(polygons))
    assert len(pieces['gt_bboxes']) == len(pieces['gt_masks']) == 0
