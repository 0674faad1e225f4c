# Train with `python tools/train.py` and this file. It moves with its folder.
_base_ = 'plinspect_mm::fittings/insulator-net.py'

folder = """{{fileDirname}}"""
class_names = ('broken', 'insulator',)
photos = dict(
    type='CocoByNameDataset',
    metainfo=dict(classes=class_names),
    data_root=folder,
    data_prefix=dict(img='images'),
)
train_set = dict(photos, ann_file='annotations/train.json', filter_cfg=dict(filter_empty_gt=False))
val_set = dict(photos, ann_file='annotations/whole/val.json')
val_dataloader = test_dataloader = dict(dataset=val_set)

model = dict(bbox_head=dict(num_classes=len(class_names)))
train_dataloader = dict(dataset=train_set)
val_evaluator = test_evaluator = dict(
    type='CocoByNameMetric', ann_file=folder + '/' + val_set['ann_file'], classwise=True
)

load_from = 'plinspect_mm://weights/insulator-net.pth'
model.update(backbone=dict(init_cfg=None))
train_set.update(pipeline=[*_base_.load, dict(_base_.view, backgrounds=[]), _base_.pack])
train_dataloader = dict(dataset=dict(dataset=train_set))

# It trains on the tiles at their own size, and predicts on whole photos tile by tile.
model.update(type='TiledDetector', detector_type=_base_.model.type, tile_size=(128, 128), overlap=64)
model.update(data_preprocessor=dict(pad_size_divisor=32, batch_augments=None))
load = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations')]
pack = dict(type='PackDetInputs')
val_set.update(pipeline=[*load, dict(type='PackFrame')])
train_set.update(pipeline=[*load, dict(type='RandomFlip', prob=0.5), pack], _delete_=True)
train_dataloader = dict(dataset=train_set)
custom_hooks = []
