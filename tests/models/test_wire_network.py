import pytest
import torch
from torch.nn import functional as F

from plinspect_mm.models import WireBackbone, WireContextDecoder


@torch.no_grad()
def test_downscaled_backbone_starts_as_the_pretrained_one_on_a_pooled_image():
    reference, backbone = WireBackbone().eval(), WireBackbone(downscale=2).eval()
    backbone.load_state_dict(reference.state_dict())
    images = torch.randn(1, 3, 128, 192)
    expected = reference(F.avg_pool2d(images, 2))
    torch.testing.assert_close(backbone(images), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize('size_hw', [(64, 128), (96, 160)])
def test_context_decoder_uses_every_parameter_at_any_multiple_of_32(size_hw):
    decoder = WireContextDecoder([32, 32, 64, 96, 128], [4, 4, 8, 8, 8])
    logits = decoder(WireBackbone(downscale=2)(torch.randn(2, 3, *size_hw)))
    assert logits.shape == (2, 1, *size_hw)
    logits.square().sum().backward()
    assert all(parameter.grad.any() for parameter in decoder.parameters())
