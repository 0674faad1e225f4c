"""Head rows carry over by class name, and weights that do not fit are not evaluated."""

import copy
import json

import plinspect_mm.plugin

# isort: split
import pytest
import torch
from mmdet.registry import MODELS
from mmengine.runner import Runner

from plinspect_mm.engine import build_runner, merge_config
from plinspect_mm.engine.class_transfer import (
    ClassLayout,
    find_class_layouts,
    get_class_counts,
    match_classes,
    transfer_class_rows,
)
from plinspect_mm.errors import UsageError
from plinspect_mm.paths import CONFIG_DIR, INSULATOR_CHECKPOINT, INSULATOR_CONFIG

SOURCE_CLASSES = ('insulator', 'broken', 'pollution-flashover')


def test_match_classes_normalizes_names_and_pairs_single_wire_classes():
    assert match_classes(['a', 'B', 'cable'], ['wire', 'b ', 'c', 'a']) == [2, 1, None, 0]
    assert match_classes(['wire', 'cable'], ['cable', 'conductor']) == [1, None]
    assert match_classes(['a', 'A'], ['a', 'A']) == [0, 1]


@pytest.mark.parametrize(
    ('layout', 'expected'),
    [
        (ClassLayout(), [1, -1, 0]),
        (ClassLayout(shared_count=1), [1, -1, 0, 2]),
        (ClassLayout(rows_per_class=2), [2, 3, -1, -1, 0, 1]),
        (ClassLayout(group_count=2, shared_count=1), [1, -1, 0, 2, 4, -1, 3, 5]),
        (ClassLayout(shared_count=2, shared_first=True), [0, 1, 3, -1, 2]),
    ],
)
def test_transfer_class_rows_by_hand(layout, expected):
    source, initial = torch.arange(layout.count_rows(2)), torch.full([layout.count_rows(3)], -1)
    assert transfer_class_rows(source, initial, layout, [1, None, 0]).tolist() == expected


@pytest.mark.parametrize(
    ('name', 'expected'),
    [
        ('baselines/detr_r50', {'bbox_head.fc_cls': ClassLayout(shared_count=1)}),
        (
            'baselines/yolox_s',
            {f'bbox_head.multi_level_conv_cls.{level}': ClassLayout() for level in range(3)},
        ),
        (
            'power_line/mask-rcnn_r50',
            {
                'roi_head.bbox_head.fc_cls': ClassLayout(shared_count=1),
                'roi_head.bbox_head.fc_reg': ClassLayout(rows_per_class=4),
                'roi_head.mask_head.conv_logits': ClassLayout(),
            },
        ),
        (
            'power_line/tables/yolact-plus_480x270',
            {
                'bbox_head.conv_cls': ClassLayout(group_count=9, shared_count=1),
                'mask_head.segm_branch.segm_conv': ClassLayout(),
                'mask_head.iou_net.10': ClassLayout(),
            },
        ),
        (
            'baselines/sparse-detr_r50',
            {'encoder_cls': ClassLayout()}
            | {f'bbox_head.cls_branches.{layer}': ClassLayout() for layer in range(7)},
        ),
    ],
)
def test_class_layouts_of_shipped_heads(load_config, name, expected):
    cfg = load_config(CONFIG_DIR / f'{name}.py')
    (class_count,) = set(dict(get_class_counts(cfg.model)).values())
    with torch.device('meta'):
        layouts = find_class_layouts(cfg, MODELS.build(copy.deepcopy(cfg.model)), class_count)
    assert layouts == {
        f'{module}.{part}': layout
        for module, layout in expected.items()
        for part in ('weight', 'bias')
    }


@pytest.fixture
def make_runner(load_config, tmp_path):
    """Return a function that builds a runner for a config, with other classes and `load_from`."""

    def make(config_path, classes, checkpoint, **overrides):
        cfg = load_config(config_path)
        categories = [dict(id=index, name=name) for index, name in enumerate(classes)]
        images = [dict(id=0, file_name='0.jpg', width=240, height=160)]
        annotations = [dict(id=0, image_id=0, category_id=0, bbox=[30, 20, 90, 120])]
        coco = dict(categories=categories, images=images, annotations=annotations)
        (annotation_path := tmp_path / 'coco.json').write_text(json.dumps(coco))
        cfg.train_dataloader.dataset = cfg.test_dataloader.dataset
        values = dict.fromkeys(dict(get_class_counts(cfg.model)), len(classes))
        for split in ('train', 'val', 'test'):
            values[f'{split}_dataloader.dataset.metainfo.classes'] = classes
            values[f'{split}_dataloader.dataset.ann_file'] = str(annotation_path)
        values |= {
            'test_evaluator.ann_file': str(annotation_path),
            'load_from': str(checkpoint),
            'work_dir': str(tmp_path),
            'log_level': 'ERROR',
        }
        return build_runner(merge_config(cfg, values | overrides))

    return make


def load_weights(runner, loop):
    getattr(runner, f'{loop}_loop')
    runner.load_or_resume()
    return runner.model.state_dict()


@pytest.mark.parametrize('loop', ['train', 'test'])
def test_sorted_classes_get_the_shipped_rows_by_name(make_runner, loop):
    checkpoint = torch.load(INSULATOR_CHECKPOINT)
    source = list(checkpoint['meta']['dataset_meta']['classes'])
    target = sorted(source)
    assert target != source
    weights = load_weights(make_runner(INSULATOR_CONFIG, target, INSULATOR_CHECKPOINT), loop)
    for key, tensor in checkpoint['state_dict'].items():
        expected = tensor[list(map(source.index, target))] if 'rtm_cls' in key else tensor
        assert torch.equal(weights[key], expected.to(weights[key].dtype)), key


def test_generated_config_predicts_the_shipped_labels(data_root, tmp_path, load_config):
    plinspect_mm.convert(
        data_root / 'insulators/train.json', tmp_path / 'converted', model='insulator-net'
    )
    cfg = merge_config(load_config(tmp_path / 'converted/config.py'), {'work_dir': str(tmp_path)})
    runner = Runner.from_cfg(cfg)  # the shipped base names the hook itself
    weights, checkpoint = load_weights(runner, 'train'), torch.load(INSULATOR_CHECKPOINT)
    index = runner.train_dataloader.dataset.metainfo['classes'].index('insulator')
    source_index = checkpoint['meta']['dataset_meta']['classes'].index('insulator')
    key = 'bbox_head.rtm_cls.0.bias'
    assert weights[key][index] == checkpoint['state_dict'][key][source_index]


@pytest.fixture
def make_rcnn_runner(make_runner, load_config, tmp_path):
    """As `make_runner`, for a small Faster R-CNN whose checkpoint has row indices as biases."""
    config_path = CONFIG_DIR / 'baselines/faster-rcnn_r50.py'
    small = {
        'model.backbone.depth': 18,
        'model.backbone.base_channels': 4,
        'model.neck.in_channels': [4, 8, 16, 32],
        'model.roi_head.bbox_head.fc_out_channels': 8,
    }
    weights = MODELS.build(merge_config(load_config(config_path), small).model).state_dict()
    weights['roi_head.bbox_head.fc_cls.bias'] = torch.arange(10.0, 14)
    weights['roi_head.bbox_head.fc_reg.bias'] = torch.arange(10.0, 22)

    def make(classes, meta=None, **overrides):
        meta = {'dataset_meta': {'classes': SOURCE_CLASSES}} if meta is None else meta
        torch.save({'meta': meta, 'state_dict': weights}, tmp_path / 'source.pth')
        return make_runner(config_path, classes, tmp_path / 'source.pth', **small | overrides)

    return make


@pytest.mark.parametrize('meta', [None, {'CLASSES': SOURCE_CLASSES}], ids=['mmdet3', 'mmdet2'])
def test_fine_tuning_keeps_initial_rows_for_a_new_class(make_rcnn_runner, meta):
    runner = make_rcnn_runner(['nest', 'broken', 'insulator'], meta)
    head = runner.model.roi_head.bbox_head
    torch.nn.init.zeros_(head.fc_cls.bias)
    torch.nn.init.zeros_(head.fc_reg.bias)
    load_weights(runner, 'train')
    assert head.fc_cls.bias.tolist() == [0, 11, 10, 13]  # the background is last
    assert head.fc_reg.bias.tolist() == [0, 0, 0, 0, 14, 15, 16, 17, 10, 11, 12, 13]


def test_aliases_match_renamed_classes_under_tta(make_rcnn_runner):
    aliases = {'default_hooks.checkpoint_match.class_aliases': {'Bruch': 'broken'}}
    cfg = make_rcnn_runner(['Bruch', 'insulator', 'pollution-flashover'], **aliases).cfg
    cfg.model = dict(type='DetTTAModel', module=cfg.model)
    weights = load_weights(build_runner(cfg), 'test')
    assert weights['module.roi_head.bbox_head.fc_cls.bias'].tolist() == [11, 10, 12, 13]


@pytest.mark.parametrize(
    ('classes', 'meta', 'overrides', 'message'),
    [
        (['insulator', 'broken', 'nest'], None, {}, 'Cannot test.*nest'),
        (['insulator', 'broken'], None, {}, 'Cannot test'),  # a softmax over fewer classes
        (['insulator', 'broken'], {}, {}, r'fc_cls.weight is \(4, 8\), not \(3, 8\)'),
        (SOURCE_CLASSES, None, {'model.backbone.depth': 34}, 'layer1.2.conv1.weight is missing'),
    ],
)
def test_testing_rejects_weights_that_do_not_fit(
    make_rcnn_runner, classes, meta, overrides, message
):
    with pytest.raises(ValueError, match=message):
        make_rcnn_runner(classes, meta, **overrides).test()


def test_resume_rejects_reordered_classes(make_rcnn_runner):
    with pytest.raises(UsageError, match='Cannot resume'):
        load_weights(make_rcnn_runner(sorted(SOURCE_CLASSES), resume=True), 'train')
