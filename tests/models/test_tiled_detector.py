import copy
import tracemalloc

import plinspect_mm.plugin  # noqa: F401

# isort: split
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from mmdet.evaluation import CocoMetric
from mmdet.models.detectors import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.mask import mask2bbox
from mmengine import dump
from mmengine.runner import load_checkpoint
from mmengine.structures import InstanceData, PixelData

from plinspect_mm.engine.checkpoint_validation import CheckpointMismatchError


@MODELS.register_module(force=True)
class Oracle(BaseDetector):
    """Reads each pixel's object id from the image: a perfect detector."""

    loss = extract_feat = _forward = None

    def predict(self, inputs, samples):
        for image, sample in zip(inputs, samples, strict=True):
            ids = (image[0].int() + 256 * image[1].int()).round()
            masks = ids == ids[ids > 0].unique()[:, None, None]
            sample.pred_instances = InstanceData(
                bboxes=mask2bbox(masks),
                scores=torch.ones(len(masks)),
                labels=torch.zeros(len(masks), dtype=torch.long),
                masks=masks,
            )
            sample.pred_sem_seg = PixelData(sem_seg=(ids > 0)[None].to(torch.uint8))
        return samples


@MODELS.register_module(force=True)
class UntruncatedBoxOracle(Oracle):
    """Predicts the box of each channel's bright pixels, unless it touches the input's border."""

    def predict(self, inputs, samples):
        for image, sample in zip(inputs, samples, strict=True):
            boxes = mask2bbox(image > 128)
            limits = torch.tensor(sample.img_shape[::-1])
            (labels,) = ((boxes[:, :2] > 0) & (boxes[:, 2:] < limits)).all(1).nonzero(as_tuple=True)
            sample.pred_instances = InstanceData(
                bboxes=boxes[labels], scores=torch.ones(len(labels)), labels=labels
            )
        return samples


def build_tiled_oracle(**tiling):
    preprocessor = dict(type='mmdet.DetDataPreprocessor')
    wrapper = dict(type='TiledDetector', detector_type='Oracle', data_preprocessor=preprocessor)
    return MODELS.build(wrapper | tiling).eval()


def make_id_batch(ids, **metainfo):
    image = np.stack([ids % 256, ids // 256, 0 * ids]).astype(np.uint8)
    sample = DetDataSample(metainfo=dict(ori_shape=ids.shape, img_id=0) | metainfo)
    return {'inputs': [torch.from_numpy(image)], 'data_samples': [sample]}


def make_two_wire_ids():
    y, x = np.mgrid[:200, :300]
    return (np.abs(y - x / 2 - 10) < 2) + 2 * (np.abs(y - x / 2 - 22) < 2)


@settings(max_examples=25)
@given(
    st.tuples(*[st.integers(1, 90)] * 2), st.tuples(*[st.integers(12, 60)] * 2), st.integers(0, 6)
)
def test_oracle_predictions_stitch_to_the_ground_truth(image_hw, tile_size, overlap):
    ids = np.random.default_rng(0).integers(0, 3, image_hw)
    model = build_tiled_oracle(tile_size=tile_size, overlap=overlap, tiles_per_batch=3)
    (result,) = model.test_step(make_id_batch(ids))
    np.testing.assert_array_equal(result.pred_sem_seg.sem_seg[0], ids > 0)
    np.testing.assert_array_equal(result.pred_instances.masks.to_ndarray().any(0), ids > 0)


def test_results_are_in_original_coordinates_after_resize_and_pad():
    ids = np.zeros((64, 96), int)
    ids[10:30, 20:70] = 1
    batch = make_id_batch(ids, ori_shape=(100, 160), scale_factor=(0.5, 0.5))
    (result,) = build_tiled_oracle(tile_size=(32, 32)).test_step(batch)
    assert result.pred_instances.bboxes.tolist() == [[40, 20, 140, 60]]
    assert result.pred_sem_seg.shape == (100, 160)
    assert (
        result.pred_instances.masks.to_ndarray().sum() == result.pred_sem_seg.sem_seg.sum() == 4000
    )


@pytest.mark.parametrize(('whole_image', 'expected_count'), [(None, 2), (False, 1)])
def test_whole_image_pass_finds_an_object_larger_than_a_tile(whole_image, expected_count):
    ids = np.zeros((400, 800), int)
    ids[40:360, 80:720] = 255
    ids[110:140, 210:240] += 255 * 256
    model = build_tiled_oracle(
        detector_type='UntruncatedBoxOracle', tile_size=(200, 100), whole_image=whole_image
    )
    (result,) = model.test_step(make_id_batch(ids))
    expected = [[210, 110, 240, 140], [80, 40, 720, 360]]
    assert result.pred_instances.bboxes.tolist() == expected[:expected_count]


def test_cdgfa_fits_lines_and_preserves_instances():
    ids = make_two_wire_ids()
    model = build_tiled_oracle(tile_size=(100, 90), post_processor=dict(type='CDGFA'))
    (result,) = model.test_step(make_id_batch(ids))
    assert len(result.pred_lines) == len(result.pred_instances) == 2
    assert (result.pred_wire_map.mask[0].numpy() != (ids > 0)).sum() < 10


def test_coco_metric_scores_the_encoded_masks(tmp_path):
    ids = make_two_wire_ids()
    (result,) = build_tiled_oracle(tile_size=(100, 90)).test_step(make_id_batch(ids))
    annotations = []
    for index in (1, 2):
        changes = np.flatnonzero(np.diff((ids == index).T.ravel(), prepend=False))
        counts = np.diff(changes, prepend=0, append=ids.size).tolist()
        mask = dict(size=ids.shape, counts=counts)
        annotations.append(
            dict(id=index, image_id=0, category_id=1, iscrowd=0, area=1200, segmentation=mask)
        )
    images, categories = [dict(id=0, width=300, height=200)], [dict(id=1, name='cable')]
    dump(dict(images=images, annotations=annotations, categories=categories), tmp_path / 'a.json')
    metric = CocoMetric(str(tmp_path / 'a.json'), metric='segm')
    metric.dataset_meta = {'classes': ('cable',)}
    metric.process({}, [result.to_dict()])
    assert metric.evaluate(1)['coco/segm_mAP'] == 1


def test_1600_instances_at_4k_need_under_100_mb():
    y, x = np.ogrid[:2160, :3840]
    y, x = y + 20, x + 30  # so that the tiles' borders cut objects
    inside = (y % 54 < 30) & (x % 96 < 60) & (y < 2160) & (x < 3840)
    batch = make_id_batch((1 + y // 54 * 40 + x // 96) * inside)
    model = build_tiled_oracle()
    tracemalloc.start()  # traces NumPy's allocations, which are the wrapper's, but not torch's
    (result,) = model.test_step(batch)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(result.pred_instances) == 1600
    assert peak < 100e6


SMALL_BACKBONE = 'backbone=dict(depth=18), neck=dict(in_channels=[64, 128, 256, 512])'
UPSTREAM_OVERRIDES = {
    'mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py': SMALL_BACKBONE
    + ', test_cfg=dict(rpn=dict(max_per_img=10), rcnn=dict(score_thr=0, max_per_img=5))',
    'detr/detr_r50_8xb2-150e_coco.py': 'backbone=dict(depth=18), neck=dict(in_channels=[512])',
    'yolox/yolox_nano_8xb8-300e_coco.py': 'test_cfg=dict(score_thr=0)',
}


def build_plain_and_tiled(load_config, name='mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py', **changes):
    """Return an upstream detector, and a tiled one with different random weights."""
    child = f"_base_ = 'mmdet::{name}'\nmodel = dict({UPSTREAM_OVERRIDES[name]}, "
    tiling = "type='TiledDetector', detector_type=_base_.model.type, tile_size=(96, 64))"
    wrapped = load_config(child + tiling)
    wrapped.merge_from_dict(changes)
    torch.manual_seed(0)
    return MODELS.build(load_config(child + ')').model), MODELS.build(wrapped.model)


def make_noise_batch(height=64, width=96):
    image = torch.randint(256, (3, height, width), generator=torch.Generator().manual_seed(0))
    shape = (height, width)
    sample = DetDataSample(metainfo=dict(ori_shape=shape, img_shape=shape, scale_factor=(1, 1)))
    return {'inputs': [image.to(torch.uint8)], 'data_samples': [sample]}


@pytest.mark.parametrize('name', UPSTREAM_OVERRIDES)
def test_one_tile_matches_the_upstream_detector(load_config, tmp_path, name):
    plain, tiled = build_plain_and_tiled(load_config, name)
    torch.save({'state_dict': plain.state_dict()}, tmp_path / 'plain.pth')
    load_checkpoint(tiled, str(tmp_path / 'plain.pth'))
    plain.load_state_dict(tiled.state_dict())  # and the reverse
    with torch.no_grad():
        expected = plain.eval().test_step(make_noise_batch())[0].pred_instances
    actual = copy.deepcopy(tiled).eval().test_step(make_noise_batch())[0].pred_instances
    boxes = expected.bboxes.clamp(torch.zeros(4), torch.tensor([96.0, 64, 96, 64]))
    in_bounds = (boxes[:, 2:] > boxes[:, :2]).all(1)
    assert len(actual) == in_bounds.sum() > 0
    torch.testing.assert_close(actual.scores, expected.scores[in_bounds])
    torch.testing.assert_close(actual.bboxes.sum(0), boxes[in_bounds].sum(0), rtol=1e-4, atol=0.01)


def test_predict_on_normalized_input_equals_test_step(load_config):
    model = build_plain_and_tiled(load_config)[1].eval()
    (expected,) = model.test_step(make_noise_batch(100, 150))
    (actual,) = model(**model.data_preprocessor(make_noise_batch(100, 150)), mode='predict')
    torch.testing.assert_close(actual.pred_instances.scores, expected.pred_instances.scores)


@pytest.mark.parametrize('mismatch', ['prefix', 'depth', 'empty'])
def test_checkpoint_of_another_model_raises(load_config, tmp_path, mismatch):
    plain, tiled = build_plain_and_tiled(
        load_config, **{'model.backbone.depth': 34} if mismatch == 'depth' else {}
    )
    weights = plain.state_dict(prefix='net.' if mismatch == 'prefix' else '')
    torch.save({'state_dict': {} if mismatch == 'empty' else weights}, tmp_path / 'other.pth')
    with pytest.raises(CheckpointMismatchError, match=r'backbone\..* is missing'):
        load_checkpoint(tiled, str(tmp_path / 'other.pth'))


def test_head_mismatch_loads_for_training_but_raises_in_eval(load_config, tmp_path):
    plain, tiled = build_plain_and_tiled(load_config, **{'model.roi_head.bbox_head.num_classes': 1})
    torch.save(plain.state_dict(), tmp_path / 'coco.pth')
    load_checkpoint(tiled, str(tmp_path / 'coco.pth'))
    assert torch.equal(tiled.backbone.conv1.weight, plain.backbone.conv1.weight)
    with pytest.raises(CheckpointMismatchError, match=r'fc_cls.weight is \(81, 1024\), not \(2,'):
        tiled.eval()
