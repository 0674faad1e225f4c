import pytest
import timm
import torch

from plinspect_mm.models import TimmBackbone

SMALL_NETWORKS = {
    'convnext_atto': dict(depths=(1, 1, 1, 1)),
    'swin_tiny_patch4_window7_224': dict(embed_dim=24, depths=(2, 2, 2, 2)),
    'swinv2_tiny_window8_256': dict(embed_dim=24, depths=(2, 2, 2, 2)),
    'mobilenetv4_conv_small_050': {},
    'resnet10t': {},
}


@pytest.mark.parametrize('name', SMALL_NETWORKS)
@torch.no_grad()
def test_default_levels_are_nchw_at_strides_8_16_32_for_any_size(name):
    backbone = TimmBackbone(name, **SMALL_NETWORKS[name]).eval()
    channels = backbone.network.feature_info.channels()
    for height, width in ((96, 160), (75, 133)):
        levels = backbone(torch.randn(2, 3, height, width))
        for level, level_channels, stride in zip(levels, channels, (8, 16, 32), strict=True):
            assert level.shape[:2] == (2, level_channels)
            assert abs(level.shape[2] - height / stride) < 1
            assert abs(level.shape[3] - width / stride) < 1


def test_network_with_more_than_five_levels_defaults_to_indices_2_3_4():
    assert TimmBackbone('test_vit', depth=6).network.out_indices == [2, 3, 4]


@pytest.mark.parametrize('name', SMALL_NETWORKS)
@torch.no_grad()
def test_pretrained_init_loads_a_timm_classifier_checkpoint(name, tmp_path):
    classifier = timm.create_model(name, **SMALL_NETWORKS[name]).eval()
    torch.save(classifier.state_dict(), tmp_path / 'timm.pth')
    init_cfg = dict(type='Pretrained', checkpoint=str(tmp_path / 'timm.pth'))
    backbone = TimmBackbone(name, init_cfg=init_cfg, **SMALL_NETWORKS[name]).eval()
    backbone.init_weights()
    images = torch.randn(1, 3, *classifier.pretrained_cfg['input_size'][1:])
    expected = classifier.forward_intermediates(images, indices=3, intermediates_only=True)
    torch.testing.assert_close(list(backbone(images)), expected, rtol=1e-3, atol=1e-4)


def test_frozen_modules_keep_their_weights_and_statistics():
    backbone = TimmBackbone('resnet10t', frozen_modules=('conv1', 'bn1')).train()
    sum(level.sum() for level in backbone(torch.randn(2, 3, 64, 64))).backward()
    network = backbone.network
    assert network.bn1.weight.grad is None
    assert not network.bn1.running_mean.any()
    assert network.layer1[0].bn1.weight.grad is not None
    assert network.layer1[0].bn1.running_mean.any()
