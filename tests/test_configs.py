"""Every shipped config builds, and each design takes a training step and predicts."""

import functools
import re
import shutil
from pathlib import Path

import plinspect_mm.plugin  # noqa: F401

# isort: split
import cv2
import mmdet
import numpy as np
import pytest
import torch
from mmdet.apis import DetInferencer, inference_detector, init_detector
from mmdet.registry import DATASETS, METRICS, MODELS
from mmengine import Config, dump, load
from mmengine.dataset import Compose, pseudo_collate

from plinspect_mm.engine.checkpoint_validation import find_mismatches, is_backbone_mismatch
from plinspect_mm.experiments.profiling import build_untrained_model
from plinspect_mm.paths import CONFIG_DIR, FITTINGS_CONFIG, WIRE_CHECKPOINT, WIRE_CONFIG
from plinspect_mm.structures.wire_maps import get_wire_scores

CONFIGS = sorted(
    path for path in CONFIG_DIR.rglob('*.py') if not {'_base_', 'finetune'} & {*path.parts}
)
# These differ from a config that is trained here only in a count, a size or the post-processor.
VARIANT = re.compile(
    r'.*_r101|.*_erosion|.*_cdgfa-paper|.*_1920x1080|mask-rcnn_(480x270|whole|960x540)|views_[2-6]'
    r'|yolox_m|pyramid_bifpn|modules_(mvgt-bifpn-amm|bifpn-amm|mvgt-amm)|dense_mvgt-(high-rate|wide)'
)
TRAINED = [path for path in CONFIGS if path.stem != 'lsd' and not VARIANT.fullmatch(path.stem)]
WIRE_CONFIGS = [path for path in TRAINED if 'power_line' in path.parts]
BOX_CONFIGS = [path for path in TRAINED if 'power_line' not in path.parts]


@pytest.mark.parametrize('path', BOX_CONFIGS, ids=lambda path: path.stem)
def test_box_config_trains_with_and_without_objects_and_predicts(load_config, box_batch, path):
    cfg = load_config(path)
    if 'rpn_head' in cfg.model:
        cfg.model.train_cfg.rcnn.sampler.num = cfg.model.test_cfg.rpn.max_per_img = 8
    if cfg.model.get('as_two_stage'):
        cfg.model.num_queries = 100  # the images have fewer tokens than its 300 queries
    if path.parent.name == 'ablations':  # they share their backbone and decoder with MGA-DETR
        cfg.model.backbone.frozen_stages, cfg.model.decoder.num_layers = 4, 1
        cfg.model.encoder.layer_cfg.ffn_cfg.feedforward_channels = 64
    cfg.model.data_preprocessor.pop('batch_augments', None)
    torch.manual_seed(0)
    model = build_untrained_model(cfg).train()
    for boxes in ([[8, 8, 50, 60], [40, 20, 56, 32]], []):
        model.zero_grad()
        batch = box_batch([(64, 96), (64, 64)], boxes)
        loss, _ = model.parse_losses(model(**model.data_preprocessor(batch, True), mode='loss'))
        loss.backward()
        # A parameter without a gradient would stop distributed training.
        trained = {name: p.grad for name, p in model.named_parameters() if p.requires_grad}
        assert [name for name, grad in trained.items() if grad is None] == []
        assert all(grad.sum().isfinite() for grad in trained.values())

    with torch.no_grad():
        (result,) = model.eval().test_step(box_batch([(64, 96)], []))
    assert result.pred_instances.bboxes.shape == (len(result.pred_instances), 4)
    assert result.pred_instances.bboxes.isfinite().all()


@pytest.mark.parametrize('path', sorted(CONFIG_DIR.glob('baselines/*.py')), ids=lambda p: p.stem)
def test_baseline_reads_the_shared_dataset_and_starts_from_coco(load_config, path):
    cfg = load_config(path)
    assert path.stem == 'yolox_m' or '_coco_' in cfg.load_from
    assert cfg.auto_scale_lr.base_batch_size > 0
    for loader in (cfg.train_dataloader, cfg.test_dataloader):
        dataset = DATASETS.build(loader.dataset)
        assert dataset.metainfo['classes'] == ('insulator', 'broken', 'pollution-flashover')
        assert (len(dataset), len(dataset[0]['inputs'])) == (3, 3)


@pytest.mark.parametrize(
    'path', [path for path in CONFIGS if VARIANT.fullmatch(path.stem)], ids=lambda path: path.stem
)
def test_variant_config_builds(load_config, path):
    with torch.device('meta'):
        assert MODELS.build(load_config(path).model).state_dict()


@functools.cache
def build_upstream_state_dict(load_from):
    """Return, on the meta device, the state dict of the model that `load_from` was trained as."""
    package_directory = Path(mmdet.__file__).parent / '.mim'
    config_names = {
        model['Weights']: model['Config']
        for family in ('detr', 'deformable_detr', 'faster_rcnn', 'mask_rcnn', 'yolact', 'yolox')
        for model in load(package_directory / f'configs/{family}/metafile.yml')['Models']
        if 'Weights' in model
    }
    config_names['hf://facebook/detr-resnet-50'] = 'configs/detr/detr_r50_8xb2-150e_coco.py'
    cfg = Config.fromfile(package_directory / config_names[load_from])
    with torch.device('meta'):
        return MODELS.build(cfg.model).state_dict()


@pytest.mark.parametrize('path', CONFIGS, ids=lambda path: path.stem)
def test_config_accepts_the_state_dict_of_its_load_from(load_config, path):
    cfg = load_config(path)
    if not (cfg.get('load_from') or '').startswith(('https://', 'hf://')):
        pytest.skip('it starts from no upstream detector')
    upstream = build_upstream_state_dict(cfg.load_from)
    with torch.device('meta'):
        model = MODELS.build(cfg.model)
    state_dict = dict(upstream)
    model._load_from_state_dict(state_dict, '', {}, True, [], [], [])  # renames keys, or raises

    mismatches = find_mismatches(model, state_dict)
    assert list(filter(is_backbone_mismatch, mismatches)) == []
    # Every upstream tensor is used, except those with rows per class or per anchor.
    output_layer = r'_cls\.|cls_branches|fc_reg|conv_(logits|reg|coeff)|segm_conv'
    unused = [text for text in mismatches if not text.endswith('is missing')]
    assert [text for text in unused if not re.search(output_layer, text)] == []


def test_yolact_plus_starts_with_zero_offsets(load_config):
    cfg = load_config(CONFIG_DIR / 'power_line/tables/yolact-plus_480x270.py')
    backbone = MODELS.build(dict(cfg.model.backbone, depth=50, base_channels=4))
    backbone.init_weights()
    offsets = [tensor for key, tensor in backbone.state_dict().items() if 'conv_offset' in key]
    assert offsets
    assert not any(tensor.any() for tensor in offsets)


@pytest.mark.parametrize(
    'root', [r'D:\data\new', "/o'neil/my data", '/a"b/{c}', '/\\1/$HOME', '/线路/é\n']
)
def test_data_variable_is_used_verbatim(load_config, monkeypatch, tmp_path, root):
    monkeypatch.setenv('PLINSPECT_DATA', root)
    wire_cfg, fittings_cfg = load_config(WIRE_CONFIG), load_config(FITTINGS_CONFIG)
    assert wire_cfg.val_dataloader.dataset.data_prefix.img == f'{root}/ttpla/val'
    assert all(site.startswith(f'{root}/no-wires/') for site in wire_cfg.wire_free_sites)
    fittings_cfg.dump(tmp_path / 'dumped.py')
    (dataset,) = load_config(tmp_path / 'dumped.py').val_dataloader.dataset.datasets
    assert dataset.data_root.startswith(f'{root}/')


def test_train_equalised_is_used_only_if_it_exists(load_config, monkeypatch, tmp_path):
    monkeypatch.setenv('PLINSPECT_DATA', str(tmp_path))
    assert len(load_config(CONFIG_DIR / '_base_/ttpla.py').train_sets) == 1
    (tmp_path / 'ttpla/train-equalised').mkdir(parents=True)
    assert len(load_config(CONFIG_DIR / '_base_/ttpla.py').train_sets) == 2


def test_default_dataset_is_fittings_except_for_insulator_net(load_config, monkeypatch):
    monkeypatch.delenv('PLINSPECT_FITTINGS')
    for name, expected in (
        ('baselines/detr_r50', ('fittings', 8)),
        ('mga_detr/mvgt/dense_mvgt', ('fittings', 8)),
        ('fittings/insulator-net', ('insulators', 3)),
    ):
        cfg = load_config(CONFIG_DIR / f'{name}.py')
        directory = Path(cfg.val_dataloader.dataset.data_root)
        assert (directory.name, cfg.model.bbox_head.num_classes) == expected


@pytest.mark.parametrize(
    ('name', 'size'), [('InsPLAD', 17), ('FD-9', 9), ('FD-12', 12), ('FD-25', 25)]
)
def test_fittings_variable_sets_classes_and_num_classes(load_config, monkeypatch, name, size):
    monkeypatch.setenv('PLINSPECT_FITTINGS', name)
    cfg = load_config(CONFIG_DIR / 'mga_detr/ablations/views_2.py')
    assert len(set(cfg.train_dataloader.dataset.metainfo.classes)) == size
    assert cfg.model.bbox_head.num_classes == size


@pytest.mark.parametrize('path', WIRE_CONFIGS, ids=lambda path: path.stem)
def test_wire_config_trains_and_predicts(load_config, path):
    cfg = load_config(path)
    if path.parent.name in ('tables', 'pieces'):  # they upscale every frame to the paper's size
        for dataset in cfg.train_dataloader.dataset.datasets:
            dataset.pipeline[3]['scale'] = (160, 96)
        cfg.test_dataloader.dataset.pipeline[1].scale = (160, 160)
    cfg.model.tile_size = (160, 160)
    if 'rpn_head' in cfg.model:
        cfg.model.test_cfg.rpn.max_per_img = 5
    torch.manual_seed(0)
    model = build_untrained_model(cfg).train()
    batch = pseudo_collate([DATASETS.build(cfg.train_dataloader.dataset)[0]])
    loss, _ = model.parse_losses(model(**model.data_preprocessor(batch, True), mode='loss'))
    loss.backward()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)

    batch = pseudo_collate([DATASETS.build(cfg.test_dataloader.dataset)[0]])
    (result,) = model.eval().test_step(batch)
    assert get_wire_scores(result, 0.5, None).shape == (160, 240)
    if cfg.model.get('post_processor'):
        assert result.pred_wire_map.mask.shape == (1, 160, 240)


def test_config_inherits_by_package_name(load_config):
    cfg = load_config("_base_ = 'plinspect_mm::power_line/wire-net.py'\nmodel = dict(overlap=32)")
    assert MODELS.build(cfg.model).tiler.size_wh == (1024, 608)
    assert cfg.model.overlap == 32


def test_mmdet_inference_apis_find_the_wires(scene, tmp_path):
    model = init_detector(str(WIRE_CONFIG), str(WIRE_CHECKPOINT), device='cpu')
    assert len(inference_detector(model, scene[0]).pred_lines) == 5

    inferencer = DetInferencer(str(WIRE_CONFIG), str(WIRE_CHECKPOINT), device='cpu')
    cv2.imwrite(image_path := str(tmp_path / 'a.png'), scene[0])
    (prediction,) = inferencer(image_path, out_dir=str(tmp_path), no_save_pred=False)['predictions']
    assert [mask['size'] for mask in prediction['masks']] == [[1080, 1920]] * 5
    assert len(list(tmp_path.glob('vis/*.png'))) == len(list(tmp_path.glob('preds/*.json'))) == 1


def test_inference_detector_accepts_a_path_after_an_array(data_root):
    model = init_detector(str(WIRE_CONFIG), str(WIRE_CHECKPOINT), device='cpu')
    inference_detector(model, torch.zeros(32, 32, 3, dtype=torch.uint8).numpy())
    assert inference_detector(model, str(data_root / 'ttpla/val/0.jpg')).ori_shape == (160, 240)


def read_documented_config(page):
    text = (Path(__file__).parents[1] / 'docs' / page).read_text('utf-8')
    return re.search(r'```python\n(_base_.*?)```', text, re.DOTALL)[1]


def test_documented_tiling_example_crops_and_downscales_for_training_only(load_config):
    cfg = load_config(read_documented_config('modules.md'))
    assert MODELS.build(cfg.model).tiler.overlap == 64
    np.random.seed(0)  # noqa: NPY002  RandomChoice uses the global state
    wire = dict(bbox=[0, 0, 2000, 1000], bbox_label=0, ignore_flag=0)
    frame = dict(img=np.zeros((1000, 2000, 3), np.uint8), instances=[wire])
    shapes = [
        {Compose(loader.dataset.pipeline[1:])(dict(frame))['inputs'].shape for _ in range(12)}
        for loader in (cfg.train_dataloader, cfg.val_dataloader)
    ]
    assert shapes == [{(3, 540, 960), (3, 480, 960)}, {(3, 1000, 2000)}]


def test_documented_fine_tuning_example_reads_its_directories(load_config, data_root):
    cfg = load_config(
        read_documented_config('training.md').replace('mine', f'{data_root.as_posix()}/ttpla')
    )
    assert len(DATASETS.build(cfg.train_dataloader.dataset).images) == 2
    assert len(DATASETS.build(cfg.val_dataloader.dataset)) == 2


def test_documented_neck_example_builds(load_config):
    necks = MODELS.build(load_config(read_documented_config('fittings.md')).model.neck)
    assert [type(neck).__name__ for neck in necks] == ['MVGT', 'BiFPN']


@torch.no_grad()
def test_upstream_ssd_predicts(load_config, box_batch):
    model = build_untrained_model(
        load_config("_base_ = 'mmdet::ssd/ssdlite_mobilenetv2-scratch_8xb24-600e_coco.py'")
    )
    (result,) = model.test_step(box_batch([(96, 96)]))
    assert result.pred_instances.bboxes.shape[1] == 4


def test_fittings_net_is_scored_on_a_file_without_its_defect_classes(
    load_config, data_root, tmp_path, monkeypatch
):
    monkeypatch.setenv('PLINSPECT_DATA', str(tmp_path))
    cfg = load_config(FITTINGS_CONFIG)
    shutil.copytree(data_root / 'insulators', tmp_path / 'fittings')
    coco = load(path := tmp_path / 'fittings/val.json')
    coco['categories'] = [dict(id=n, name=name) for n, name in enumerate(cfg.fitting_classes, 1)]
    dump(coco, path)
    dataset, metric = DATASETS.build(cfg.val_dataloader.dataset), METRICS.build(cfg.val_evaluator)
    metric.dataset_meta = dataset.metainfo
    assert len(dataset.metainfo['classes']) == cfg.model.bbox_head.num_classes
    for index in range(len(dataset)):
        sample = dataset[index]['data_samples'].to_dict()
        boxes, labels = sample['gt_instances']['bboxes'].tensor, sample['gt_instances']['labels']
        sample['pred_instances'] = dict(bboxes=boxes, labels=labels, scores=torch.ones(len(labels)))
        metric.process({}, [sample])
    assert metric.evaluate(len(dataset))['coco/bbox_mAP_50'] == 1
