# Points any shipped config at a dataset from `plinspect convert`.
#
# A child config cannot pass values to its base, and each model nests its dataset and heads
# differently. So this file exports a function, which the child removes and calls on the merged
# bases. Users' files call it: keep its name and arguments.


def _set_dataset(
    cfg,
    *,
    class_names,
    data_root,
    train_file,
    val_file,
    tile_size=None,
    train_count=None,
    absent_classes=(),
):
    """Modify `cfg` in place.

    Args:
        tile_size: If given, `train_file` lists tiles of this size, and `val_file` whole images.
        train_count: The number of entries in `train_file`, for a config with `epoch_scale`.
        absent_classes: Classes outside `class_names` that the images are known not to show.
    """
    common = dict(
        type='CocoByNameDataset',
        metainfo=dict(classes=class_names),
        data_root=data_root,
        data_prefix=dict(img='images'),
    )
    train_set = dict(common, ann_file=train_file, filter_cfg=dict(filter_empty_gt=False))
    val_set, metric = dict(common, ann_file=val_file), dict(ann_file=data_root + val_file)
    dataset = _unwrap_dataset(cfg.train_dataloader.dataset)
    if dataset.type == 'MergedDataset':  # the model keeps its own classes, and gains the new ones
        metric['classes'], own_names = class_names, dataset.metainfo.classes
        class_names = (*own_names, *(x for x in class_names if not _contains_name(own_names, x)))
        train_set['absent_classes'] = [x for x in absent_classes if _contains_name(own_names, x)]
        if train_count and 'epoch_scale' in cfg:
            train_set['times'] = max(round(cfg.epoch_scale / train_count**0.5), 1)
        merged = dict(type='MergedDataset', metainfo=dict(classes=class_names))
        dataset.update(merged, datasets=[train_set])
        for loader in (cfg.val_dataloader, cfg.test_dataloader):
            loader.dataset = dict(pipeline=loader.dataset.pipeline, test_mode=True)
        val_set = dict(merged, datasets=[val_set])
    elif 'datasets' in dataset:
        dataset.datasets = [dict(train_set, pipeline=dataset.datasets[0].get('pipeline', []))]
    else:
        dataset.update(train_set)
    for loader in (cfg.val_dataloader, cfg.test_dataloader):
        loader.dataset.update(val_set)
    for evaluator in (cfg.val_evaluator, cfg.test_evaluator):
        if evaluator.type in ('CocoMetric', 'CocoByNameMetric'):
            evaluator.update(metric, type='CocoByNameMetric', classwise=True)

    for parent in (cfg.model, cfg.model.get('roi_head', {})):
        for key in parent.keys() & {'bbox_head', 'mask_head'}:
            parent[key].num_classes = len(class_names)
    # Most configs state the learning rate for the total batch size of several GPUs.
    if cfg.auto_scale_lr.base_batch_size != cfg.train_dataloader.batch_size:
        cfg.auto_scale_lr.enable = True
    if tile_size:
        _enable_tiling(cfg, tile_size)


def _contains_name(names, name):
    module = __import__('importlib').import_module('plinspect_mm.structures.class_names')
    return module.normalize_class_name(name) in map(module.normalize_class_name, names)


def _unwrap_dataset(dataset):
    return _unwrap_dataset(dataset.dataset) if 'dataset' in dataset else dataset


def _enable_tiling(cfg, tile_size):
    """Train on tiles at their own scale, and predict on whole images tile by tile."""
    cfg.model.setdefault('detector_type', cfg.model.type)
    cfg.model.update(type='TiledDetector', tile_size=tile_size, overlap=64)
    cfg.model.data_preprocessor.update(pad_size_divisor=32, batch_augments=None)

    dataset = _unwrap_dataset(cfg.train_dataloader.dataset)
    load = dataset.pipeline[:2]  # the image and its annotations
    if views := [transform for transform in dataset.pipeline if transform.type == 'RandomView']:
        # `zoom` was chosen for images resized as in validation. Tiles are not resized.
        resize = next(step for step in cfg.val_dataloader.dataset.pipeline if 'scale' in step)
        views[0].zoom = tuple(zoom * max(tile_size) / max(resize.scale) for zoom in views[0].zoom)
    else:
        # MMDetection's pipelines resize to a fixed range of sizes, and so does YOLOX's mosaic.
        dataset.pipeline = [*load, dict(type='RandomFlip', prob=0.5), dict(type='PackDetInputs')]
        cfg.train_dataloader.dataset = dataset
        hooks = cfg.get('custom_hooks', [])
        cfg.custom_hooks = [hook for hook in hooks if hook.type != 'YOLOXModeSwitchHook']
    for loader in (cfg.val_dataloader, cfg.test_dataloader):
        loader.dataset.pipeline = [*load, dict(type='PackFrame')]


# MMEngine does not export a plain function, and takes an `import` for a pure-Python config.
set_dataset = __import__('functools').partial(_set_dataset)
