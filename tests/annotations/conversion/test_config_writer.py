"""The configs that `convert` writes, and those that version 0.1.0 wrote."""

import shutil
from pathlib import Path

import pytest
import torch
from mmengine.dataset import pseudo_collate

from plinspect_mm.annotations.conversion.config_writer import format_config
from plinspect_mm.annotations.conversion.model_selection import ModelChoice, list_trainable_configs

RELEASED_DIRECTORY = Path(__file__).parent / 'released'
# A name that MMEngine or Python would interpret, were it not escaped.
CLASS_NAME = '''{{$HOME:x}} '"""); raise SystemExit # \\'''
CORNERS = [[20, 10], [80, 10], [80, 50], [20, 50]]


@pytest.fixture
def convert_and_load(workspace, load_config):
    def convert(**options):
        for stem in ('train/29_a', 'val/b'):
            workspace.write_labelme(stem, (CLASS_NAME, 'polygon', CORNERS))
        workspace.convert(**options)
        return load_config(workspace.out.rename(workspace.out.with_name('moved"')) / 'config.py')

    return convert


def iterate_transforms(dataset):
    yield from dataset.get('pipeline', ())
    for child in dataset.get('datasets') or filter(None, [dataset.get('dataset')]):
        yield from iterate_transforms(child)


def shrink_inputs(cfg):
    """Make a step take a fraction of a second, with the same modules and pipeline steps."""
    if 'crop_size' in cfg.train_dataloader.dataset:
        cfg.train_dataloader.dataset.crop_size = 64
    if cfg.model.backbone.type == 'ResNet':
        cfg.model.backbone.frozen_stages = 4
    if cfg.optim_wrapper.optimizer.type == 'TimmMuon':
        cfg.optim_wrapper.optimizer.ns_steps = 1
    cfg.model.data_preprocessor.pop('batch_augments', None)  # they need a runner
    if 'rpn_head' in cfg.model:
        cfg.model.train_cfg.rpn_proposal.update(nms_pre=20, max_per_img=20)
        cfg.model.train_cfg.rcnn.sampler.num = 8
        cfg.model.test_cfg.rpn.max_per_img = 4
    if cfg.model.type == 'TiledDetector':
        cfg.model.update(tile_size=(256, 192), overlap=0, pad=False)
    for loader in (cfg.train_dataloader, cfg.val_dataloader):
        for transform in iterate_transforms(loader.dataset):
            if transform.type == 'RandomChoice':
                transform.transforms = [[dict(type='Resize', scale=(128, 64), keep_ratio=True)]]
            for key in transform.keys() & {'scale', 'img_scale', 'size'}:
                transform[key] = (128, 128)
            if 'border' in transform:
                transform.border = (-64, -64)
    return cfg


def train_and_validate(cfg):
    """Take one optimizer step, and score one image. Return the validation sample."""
    from mmdet.registry import DATASETS, METRICS, MODELS
    from mmengine.optim import build_optim_wrapper
    from mmengine.runner import load_checkpoint

    torch.manual_seed(0)
    train_set, val_set = (
        DATASETS.build(x.dataset) for x in (cfg.train_dataloader, cfg.val_dataloader)
    )
    assert train_set.metainfo['classes'] == val_set.metainfo['classes']
    assert train_set.metainfo['classes'][-len(cfg.class_names) :] == cfg.class_names
    model = MODELS.build(cfg.model).train()
    if str(cfg.load_from).startswith('plinspect_mm://'):
        load_checkpoint(model, cfg.load_from, 'cpu')
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    before = [parameter.detach().clone() for parameter in parameters]
    batch = pseudo_collate([train_set[0]])
    losses = model.train_step(batch, build_optim_wrapper(model, cfg.optim_wrapper))
    assert losses['loss'].isfinite()
    assert not all(map(torch.equal, before, parameters, strict=True))

    metric = METRICS.build(cfg.val_evaluator)
    metric.dataset_meta = val_set.metainfo
    with torch.no_grad():
        (sample,) = model.eval().val_step(pseudo_collate([val_set[0]]))
    metric.process({}, [sample.to_dict()])
    metric.evaluate(1)
    return sample


@pytest.mark.parametrize(
    ('model', 'tile'),
    [
        ('wire-net', (128, 128)),
        ('mask-rcnn_r50', None),
        ('mga-detr-guided_r50', None),
        ('mga-detr-guided_r50', (128, 128)),
        (None, None),
        (None, (128, 128)),
        ('yolox_s', None),
        ('yolox_s', (128, 128)),
    ],
)
def test_config_trains_and_validates_after_a_move(convert_and_load, model, tile):
    cfg = convert_and_load(model=model, tile=tile)
    assert cfg.class_names == (CLASS_NAME,)
    sample = train_and_validate(shrink_inputs(cfg))
    label = len(cfg.val_dataloader.dataset.metainfo.classes) - 1
    assert (sample.ori_shape, sample.gt_instances.labels.tolist()) == ((100, 200), [label])


def test_every_trainable_config_reads_the_dataset(convert_and_load, load_config):
    from mmdet.registry import DATASETS

    directory = Path(convert_and_load(tile=(128, 128)).filename).parent
    # The ablations of one table differ only in the model's arguments.
    configs = [x for x in list_trainable_configs() if 'ablations' not in x or 'none' in x]
    configs = [x for x in configs if 'dense_mvgt' not in x and 'pieces_' not in x]
    for index, config in enumerate(configs):
        model = ModelChoice(config, [CLASS_NAME], '')
        path = directory / f'config_{index}.py'
        path.write_text(format_config(model, (128, 128) if index % 2 else None, 'val'))
        cfg = shrink_inputs(load_config(path))
        heads = [
            x[key] for x in (cfg.model, cfg.model.get('roi_head', {})) for key in x if 'head' in key
        ]
        class_count = len(cfg.val_dataloader.dataset.metainfo.classes)
        assert {head.get('num_classes', class_count) for head in heads} == {class_count}, config
        assert len(DATASETS.build(cfg.train_dataloader.dataset)[0]['inputs']) == 3, config
        sample = DATASETS.build(cfg.test_dataloader.dataset)[0]['data_samples']
        assert sample.img_path.startswith(str(directory)), config


def test_fittings_model_keeps_its_other_classes(workspace, load_config, tmp_path, monkeypatch):
    from mmdet.registry import MODELS

    import plinspect_mm
    from plinspect_mm.engine import distillation

    for stem in ('train/a', 'val/b'):
        workspace.write_labelme(
            stem, ('Damper', 'rectangle', CORNERS), ('bolt', 'polygon', CORNERS)
        )
    workspace.convert(model='fittings-net')
    cfg = shrink_inputs(load_config(workspace.out / 'config.py'))
    base = load_config("_base_ = 'plinspect_mm::fittings/fittings-net.py'")
    classes = (*base.fitting_classes, *base.defect_classes)
    start = MODELS.build(base.model)
    meta = {'dataset_meta': {'classes': classes}}
    torch.save({'state_dict': start.state_dict(), 'meta': meta}, tmp_path / 'start.pth')
    cfg.load_from, cfg.train_cfg.max_epochs = str(tmp_path / 'start.pth'), 1
    cfg.train_dataloader.dataset.datasets[0].times = 1
    cfg.param_scheduler = []
    # Random weights can fill the best 100 boxes with classes that the dataset does not score.
    cfg.model.test_cfg.update(score_thr=0, max_per_img=10_000)
    cfg.dump(tmp_path / 'short.py')

    distilled_labels, compute_loss = [], distillation.compute_distillation_loss

    def record_labels(outputs, targets, is_distilled):
        distilled_labels.extend(is_distilled[0].nonzero().ravel().tolist())
        return compute_loss(outputs, targets, is_distilled)

    monkeypatch.setattr(distillation, 'compute_distillation_loss', record_labels)
    checkpoint = torch.load(plinspect_mm.train(tmp_path / 'short.py', work_dir=tmp_path / 'work'))
    assert checkpoint['meta']['dataset_meta']['classes'] == (*classes, 'bolt')
    assert [classes[label] for label in distilled_labels] == [x for x in classes if x != 'damper']
    assert 'coco/Damper_precision' in (tmp_path / 'work/comparison.json').read_text()


def test_learning_rate_follows_the_batch_size(convert_and_load, tmp_path):
    from mmengine.optim import OptimWrapper
    from mmengine.runner import Runner

    cfg = convert_and_load(model='mga-detr-guided_r50')
    model = torch.nn.Linear(1, 1)
    optim_wrapper = OptimWrapper(
        torch.optim.SGD(model.parameters(), cfg.optim_wrapper.optimizer.lr)
    )
    runner = Runner(model, tmp_path / 'work', log_level='ERROR')
    runner._train_dataloader = cfg.train_dataloader
    runner.scale_lr(optim_wrapper, cfg.auto_scale_lr)
    assert optim_wrapper.get_lr()['lr'] == [pytest.approx(1e-4 * 2 / 8)]


@pytest.mark.parametrize('model', ['mask-rcnn_r50', 'mask-rcnn_r101', 'mask-rcnn_r50_imagenet'])
def test_mask_rcnn_gets_the_default_cdgfa(convert_and_load, model):
    assert convert_and_load(model=model).model.post_processor.preset == 'default'


def test_tiling_keeps_the_schedule_and_augmentation_of_the_fittings_model(
    convert_and_load, load_config
):
    base = load_config("_base_ = 'plinspect_mm::fittings/insulator-net.py'")
    cfg = convert_and_load(model='insulator-net', tile=(448, 224))
    for key in ('train_cfg', 'param_scheduler', 'custom_hooks', 'optim_wrapper'):
        assert cfg[key] == base[key]
    dataset, base_dataset = cfg.train_dataloader.dataset, base.train_dataloader.dataset
    assert dataset.times == base_dataset.times
    assert [x.type for x in dataset.dataset.pipeline] == [
        x.type for x in base_dataset.dataset.pipeline
    ]
    (view,) = [x for x in dataset.dataset.pipeline if x.type == 'RandomView']
    assert view.zoom == pytest.approx([zoom * 448 / max(base.fit.scale) for zoom in base.view.zoom])


@pytest.mark.parametrize(
    'name', ['wire-net', 'mask-rcnn_r50', 'insulator-net', 'insulator-net-tiled']
)
def test_released_dataset_trains_and_validates(load_config, name):
    sample = train_and_validate(shrink_inputs(load_config(RELEASED_DIRECTORY / name / 'config.py')))
    # The wires were brush masks, which version 0.1.0 wrote with iscrowd=1.
    assert sample.gt_instances.labels.tolist() == ([1, 0] if 'insulator' in name else [0])


def test_released_dataset_is_replaced_by_a_new_conversion(workspace):
    shutil.copytree(RELEASED_DIRECTORY / 'wire-net', workspace.out)
    for stem in 'ab':
        workspace.write_labelme(stem)
    workspace.convert()
    assert sorted(path.name for path in workspace.out.glob('images/*')) == ['a.jpg', 'b.jpg']
