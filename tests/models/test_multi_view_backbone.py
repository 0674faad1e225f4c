import pytest
import torch
from mmdet.registry import MODELS
from mmengine.runner import load_state_dict

from plinspect_mm.models import MVGT, MultiViewBackbone


@MODELS.register_module(force=True)
class PoolingBackbone(torch.nn.Module):
    def forward(self, images):
        return (torch.nn.functional.avg_pool2d(images, 4),)


@torch.no_grad()
def test_wrapper_has_the_state_dict_and_the_features_of_its_backbone():
    arguments = dict(depth=18, base_channels=4, out_indices=(3,))
    plain, wrapped = (
        torch.nn.ModuleDict({'backbone': backbone}).eval()
        for backbone in (
            MODELS.build(dict(arguments, type='ResNet')),
            MultiViewBackbone('ResNet', **arguments),
        )
    )
    load_state_dict(wrapped, plain.state_dict(), strict=True)
    torch.testing.assert_close(wrapped.state_dict(), plain.state_dict())
    images = torch.randn(2, 3, 64, 64)
    actual = MVGT([32], warp_images=True)(wrapped.backbone(images))
    torch.testing.assert_close(actual, plain.backbone(images))


@pytest.mark.parametrize('view_index', range(4))
@torch.no_grad()
def test_neck_warps_each_view_back_to_its_position(view_index):
    images = torch.zeros(2, 1, 128, 192)
    images[1, :, 20:32, 152:164] = 1
    neck = MVGT([1], view_channels=1, warp_images=True)
    (mixer,) = neck.view_mixers
    for conv in (mixer.narrow, mixer.shared):
        torch.nn.init.dirac_(conv.weight)
        conv.bias.zero_()
    mixer.fuse.weight[0, view_index] = 1
    (level,) = MultiViewBackbone('PoolingBackbone')(images)
    residuals = neck([level])[0] - level[:, :1]
    assert level[1, 1 + view_index, 6, 39] == 0  # the view has moved the square
    assert divmod(residuals[1].argmax().item(), 48) == (6, 39)
    assert not residuals[0].any()


def test_neck_without_the_wrapper_raises():
    with pytest.raises(ValueError, match='expected 40 channels, got 8'):
        MVGT([8], warp_images=True)([torch.zeros(1, 8, 4, 4)])
