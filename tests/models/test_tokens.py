import pytest
import torch

from plinspect_mm.models.layers.proposals import select_topk_with_nms
from plinspect_mm.models.layers.tokens import flatten_levels
from plinspect_mm.models.utils.padding import Padding


def test_valid_size_equals_the_unpadded_feature_size():
    padding = Padding((750, 1333), [(750, 1333), (361, 640)])
    for stride in (8, 16, 32, 64, 128):
        feature = torch.empty(-(-750 // stride), -(-1333 // stride))
        assert padding.get_stride(feature) == stride
        assert padding.get_valid_hw(feature).tolist()[1] == [-(-361 // stride), -(-640 // stride)]


def test_foreground_mask_excludes_large_boxes_from_fine_levels():
    levels = [torch.zeros(3, 1, 16, 16), torch.zeros(3, 1, 4, 4)]
    tokens = flatten_levels(levels, Padding((128, 128), [(128, 128)] * 3), num_fine_levels=1)
    boxes = [torch.tensor([[9.0, 1, 11, 3]]), torch.tensor([[0.0, 0, 128, 32]]), torch.zeros(0, 4)]
    indices = [mask.nonzero().flatten().tolist() for mask in tokens.get_foreground_mask(boxes)]
    assert indices == [[1, 256], [256, 257, 258, 259], []]


def test_duplicate_box_ranks_last():
    boxes = torch.tensor([[[0.0, 0, 10, 10], [1, 0, 11, 10], [20, 0, 30, 10]]])
    assert select_topk_with_nms(torch.tensor([[0.8, 0.9, 0.1]]), boxes, 3, 0.5).tolist() == [
        [1, 2, 0]
    ]


@pytest.mark.parametrize('stride', [4, 8, 16, 32])
def test_stride_of_a_backbone_that_rounds_sizes_down(stride):
    feature = torch.empty(750 // stride, 1333 // stride)
    assert Padding((750, 1333), [(750, 1333)]).get_stride(feature) == stride
