# The power line paper's model, with the settings of its Table 2.
_base_ = [
    'mmdet::_base_/models/mask-rcnn_r50_fpn.py',
    '../_base_/default_runtime.py',
    '../_base_/ttpla.py',
]
custom_imports = dict(imports=['plinspect_mm.plugin'])

tile_size = (960, 540)
max_iters = 36_000
load_from = 'https://download.openmmlab.com/mmdetection/v2.0/mask_rcnn/mask_rcnn_r50_fpn_mstrain-poly_3x_coco/mask_rcnn_r50_fpn_mstrain-poly_3x_coco_20210524_201154-21b550bb.pth'

model = dict(
    type='TiledDetector',
    detector_type='MaskRCNN',
    tile_size=tile_size,
    post_processor=dict(type='CDGFA', preset='paper'),
    backbone=dict(init_cfg=None),  # `load_from` includes the backbone
    roi_head=dict(bbox_head=dict(num_classes=1), mask_head=dict(num_classes=1)),
    train_cfg=dict(rcnn=dict(sampler=dict(num=128))),
)

train_pipeline = [
    dict(type='LoadUprightImage'),
    dict(type='LoadAnnotations', with_mask=True, poly2mask=False),
    dict(type='RandomCrop', crop_size=tile_size, recompute_bbox=True),
    # A diagonal wire's box can reach a tile that the wire does not. A tile with no wire left is
    # sampled again: the paper trains only on tiles with wires.
    dict(type='FilterAnnotations', min_gt_bbox_wh=(1, 1)),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackDetInputs'),
]
train_dataloader = dict(
    batch_size=4,
    num_workers=2,
    persistent_workers=True,
    sampler=dict(type='InfiniteSampler', shuffle=True),
    dataset=dict(
        type='ConcatDataset',
        datasets=[dict(dataset, pipeline=train_pipeline) for dataset in _base_.train_sets],
    ),
)

train_cfg = dict(type='FastResumeTrainLoop', max_iters=max_iters, val_interval=3000)
optim_wrapper = dict(
    type='OptimWrapper', optimizer=dict(type='SGD', lr=1e-3, momentum=0.9, weight_decay=1e-4)
)
param_scheduler = [dict(type='LinearLR', start_factor=0.001, by_epoch=False, end=500)]
auto_scale_lr = dict(enable=False, base_batch_size=4)
default_hooks = dict(
    checkpoint=dict(by_epoch=False, interval=3000, max_keep_ckpts=2, save_best='wire/DSC')
)
log_processor = dict(by_epoch=False)
