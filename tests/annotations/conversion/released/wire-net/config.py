# Train with `python tools/train.py` and this file. It moves with its folder.
_base_ = 'plinspect_mm::power_line/wire-net.py'

folder = """{{fileDirname}}"""
class_names = ('cable',)
photos = dict(
    type='CocoByNameDataset',
    metainfo=dict(classes=class_names),
    data_root=folder,
    data_prefix=dict(img='images'),
)
train_set = dict(photos, ann_file='annotations/train.json', filter_cfg=dict(filter_empty_gt=False))
val_set = dict(photos, ann_file='annotations/val.json')
val_dataloader = test_dataloader = dict(dataset=val_set)

load_from = 'plinspect_mm://weights/wire-net.pth'
model = dict(backbone=dict(init_cfg=None))
train_dataloader = dict(dataset=dict(datasets=[train_set], backgrounds=[]))
train_cfg = dict(max_epochs=2, val_interval=1)  # of 1,000 steps
optim_wrapper = dict(optimizer=dict(lr=1e-3))
