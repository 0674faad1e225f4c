import plinspect_mm.plugin  # noqa: F401

# isort: split
import numpy as np
import pytest
import torch
from mmdet.registry import DATASETS
from mmengine.runner import Runner

from plinspect_mm.datasets.hard_examples import ErrorKind, HardExamples
from plinspect_mm.datasets.transforms.wire_crop import _compute_coverage
from plinspect_mm.paths import WIRE_CONFIG


@pytest.fixture
def build_dataset(load_config):
    settings = load_config(WIRE_CONFIG).train_dataloader.dataset
    np.random.seed(0)  # noqa: NPY002
    return lambda **overrides: DATASETS.build(settings | dict(crop_size=128) | overrides)


def unpack_crop(crop):
    return crop['inputs'].float().mean(0), crop['data_samples'].gt_sem_seg.sem_seg[0]


def test_target_is_aligned_with_the_wire(build_dataset):
    dataset = build_dataset(backgrounds=[], wire_share=1, paint_share=0, sky_share=0, length=30)
    correlations = [
        np.corrcoef(gray.flatten(), coverage.flatten())[0, 1]
        for gray, coverage in map(unpack_crop, dataset)
    ]
    assert len(correlations) == 30
    assert np.median(correlations) > 0.85


def test_coverage_of_a_subpixel_wire_is_its_width_plus_the_outline():
    polygon_xy = np.array([[-5, 10], [70, 30], [70, 30.5], [-5, 10.5]])
    np.testing.assert_allclose(_compute_coverage([polygon_xy], 64).sum(0), 0.5 + 0.85, atol=0.15)


def test_rendered_wires_in_a_sky_are_dark(build_dataset):
    crops = map(unpack_crop, build_dataset(sky_share=1, length=30))
    contrasts = [
        gray[coverage == 0].mean() - gray[coverage > 0.5].mean()
        for gray, coverage in crops
        if (coverage > 0.5).any()
    ]
    assert 15 < len(contrasts) < 30
    assert np.median(contrasts) > 3


def test_rendered_roads_change_the_image_but_not_the_target(build_dataset):
    settings = dict(sky_share=0, wire_share=0, hard_share=0, background_share=1, length=10)
    settings['augmentation'] = [dict(type='RandomWireCrop'), dict(type='RenderScenery')]
    dataset = build_dataset(paint_share=1, **settings)
    crops = list(map(unpack_crop, dataset))
    assert not any(coverage.any() for _, coverage in crops)
    assert sum(gray.max() > 125 for gray, _ in crops) >= 5  # the backgrounds are darker


def test_exclude_holds_out_matching_paths(build_dataset):
    dataset = build_dataset(backgrounds=[], exclude='train[^/]*/0')
    assert {image.path.name for image in dataset.images} == {'1.jpg'}


def test_hard_examples_locate_false_positives_and_false_negatives():
    gt_mask, scores = np.zeros((240, 240), np.uint8), np.zeros((240, 240), np.float32)
    gt_mask[12:15], gt_mask[202:205] = 1, 1
    scores[11:17] = 1  # slightly too wide, which is no error
    scores[100:110, 50:60] = 0.5
    examples, rng = HardExamples(3), np.random.default_rng(0)
    assert examples.sample(ErrorKind.FALSE_POSITIVE, rng) is None
    examples.update(2, scores, gt_mask)
    assert examples.areas.sum((1, 2, 3)).tolist() == pytest.approx([50, 720])
    index, normalized_xy = examples.sample(ErrorKind.FALSE_POSITIVE, rng)
    assert (index, *(normalized_xy * 240 // 10)) == (2, 5, 10)
    assert examples.sample(ErrorKind.FALSE_NEGATIVE, rng)[1][1] * 240 // 10 == 20


def test_persistent_workers_sample_false_positives_that_are_mined_later(build_dataset):
    dataset = build_dataset(
        wire_share=0, hard_share=1, background_share=0, length=8, lines_per_crop=0
    )
    dataset.pipeline = dict
    loader = torch.utils.data.DataLoader(
        dataset, 8, num_workers=1, persistent_workers=True, collate_fn=list,
        multiprocessing_context='fork',
    )  # fmt: skip
    assert not any(sample['is_background'] for sample in next(iter(loader)))
    dataset.mine_image(-1, lambda image: np.ones(image.shape[:2], np.float32))
    assert all(sample['is_background'] for sample in next(iter(loader)))


def test_mining_hook_records_errors_and_restores_them_on_resume(load_config, tmp_path):
    def train(max_epochs, images_per_epoch, **settings):
        cfg = load_config(WIRE_CONFIG)
        hook = dict(type='HardExampleMiningHook', images_per_epoch=images_per_epoch)
        cfg.merge_from_dict(
            dict(
                work_dir=str(tmp_path),
                model=dict(backbone=dict(init_cfg=None)),
                train_dataloader=dict(dataset=dict(length=2, crop_size=128, backgrounds=[])),
                train_cfg=dict(max_epochs=max_epochs),
                custom_hooks=[hook],
                log_level='ERROR',
                **settings,
            )
        )
        runner = Runner.from_cfg(cfg)
        runner.train()
        return runner.train_dataloader.dataset.get_mined_tensors()

    mined = train(1, images_per_epoch=1)
    areas = mined['hard_examples']
    assert areas[ErrorKind.FALSE_NEGATIVE].flatten(1).any(1).sum() == 1  # untrained: no wire found
    checkpoint = torch.load(path := tmp_path / 'epoch_1.pth', weights_only=False)
    for key, value in (('line_labels', 1), ('line_points', np.arange(32)[:, None])):
        checkpoint[key][0, 0] = mined[key][0, 0] = torch.as_tensor(value)
    torch.save(checkpoint, path)
    torch.testing.assert_close(train(2, images_per_epoch=0, resume=True), mined, rtol=0, atol=0)


def test_image_with_only_boxes_gives_lines_that_touch_one_and_no_crop(build_dataset, data_root):
    dataset = build_dataset(
        conductor_fittings=dict(
            type='CocoByNameDataset',
            metainfo=dict(classes=('broken',)),  # one box, at rows 40 to 56 of one image
            data_root=str(data_root / 'insulators'),
            ann_file='train.json',
            data_prefix=dict(img='images'),
        ),
        wire_share=0,
        length=40,
    )
    scores = np.zeros((320, 480), np.float32)
    scores[118:122] = scores[198:202] = 0.9
    index = len(dataset.images) - 1

    dataset.mine_image(index, lambda _: scores)

    assert dataset.line_examples.labels[index, :3].tolist() == [1, 1, -1]  # at two thresholds
    np.testing.assert_allclose(dataset.line_examples.points_xy[index, :2, :, 1], 119.5, atol=0.1)
    assert not dataset.hard_examples.areas.any()
    dataset.pipeline, dataset.line_examples = dict, None
    assert {crop['wire_image'].path.parts[-3] for crop in dataset} == {'ttpla', 'no-wires'}
