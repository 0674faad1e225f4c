# Train with `python tools/train.py` and this file. It moves with its folder.
_base_ = 'plinspect_mm::power_line/mask-rcnn_r50.py'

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

head = dict(num_classes=len(class_names))
model = dict(roi_head=dict(bbox_head=head, mask_head=head))
train_set.update(pipeline=_base_.train_dataloader.dataset.datasets[0].pipeline)
train_dataloader = dict(dataset=dict(datasets=[train_set]))
