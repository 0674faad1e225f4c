import plinspect_mm.plugin  # noqa: F401

# isort: split
import pytest
import torch
from mmdet.registry import MODELS
from mmengine import ConfigDict

from plinspect_mm.compat.batch_padding import current_batch_shapes
from plinspect_mm.engine import FeatureCacheHook
from plinspect_mm.errors import UsageError


def build_cached_backbone(directory, seed=0, frozen_stages=4, **options):
    """Return a backbone with the hook applied, and a list with one entry per real forward pass."""
    torch.manual_seed(seed)
    cfg = dict(type='mmdet.ResNet', depth=18, base_channels=4, frozen_stages=frozen_stages)
    model, calls = torch.nn.ModuleDict({'backbone': MODELS.build(cfg)}), []
    model.backbone.conv1.register_forward_hook(lambda *_: calls.append(1))
    runner = ConfigDict(model=model, cfg=dict(model=dict(backbone=cfg)))
    FeatureCacheHook(directory, **options).before_train(runner)
    return model.backbone, calls


@pytest.fixture
def images():
    return torch.randn(2, 3, 64, 96, generator=torch.Generator().manual_seed(0))


def test_second_run_reads_the_same_features_without_the_backbone(tmp_path, images):
    backbone, _ = build_cached_backbone(tmp_path)
    first = backbone(images)
    backbone.eval()
    torch.testing.assert_close(first, backbone(images), rtol=2e-3, atol=1e-4)
    backbone, calls = build_cached_backbone(tmp_path)
    torch.testing.assert_close(backbone(images.flip(0)), [x.flip(0) for x in first], rtol=0, atol=0)
    assert not calls


def test_other_weights_or_pixels_miss(tmp_path, images):
    build_cached_backbone(tmp_path)[0](images)
    for seed, inputs in ((1, images), (0, images.flip(3))):
        backbone, calls = build_cached_backbone(tmp_path, seed)
        backbone(inputs)
        assert len(calls) == 2


def test_padded_batch_hits_and_has_the_shapes_of_the_backbone(tmp_path, images):
    backbone, calls = build_cached_backbone(tmp_path)
    expected = backbone(images)
    padded = torch.nn.functional.pad(images, (0, 35, 0, 9))
    with current_batch_shapes.set(((73, 131), [(64, 96)] * 2)):
        levels = backbone(padded)
    assert len(calls) == 2
    backbone.eval()
    assert [level.shape for level in levels] == [level.shape for level in backbone(padded)]
    assert levels[-1][..., :2, :3].equal(expected[-1])


def test_full_directory_gets_no_entry_and_changes_no_result(tmp_path, images):
    expected = build_cached_backbone(tmp_path / 'all')[0](images)
    for _ in range(2):  # one entry has 5,760 bytes of features
        actual = build_cached_backbone(tmp_path / 'one', max_gigabytes=1e-5)[0](images)
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    assert len(list(tmp_path.glob('one/*/*'))) == 1


def test_trainable_backbone_is_refused(tmp_path):
    with pytest.raises(UsageError, match='frozen_stages=4'):
        build_cached_backbone(tmp_path, frozen_stages=3)
