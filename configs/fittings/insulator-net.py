# The shipped model for insulator defects: MobileNetV4-small, our BiFPN and RTMDet's head.
_base_ = ['../_base_/fittings.py', '../_base_/no_wires.py', '../_base_/default_runtime.py']
custom_imports = dict(imports=['plinspect_mm.plugin'])

max_epochs = 24  # of ten passes over the images
channels = 64
min_fitting_score = {'insulator': 0.6, 'broken': 0.4, 'pollution-flashover': 0.4}
defect_classes = ['broken', 'pollution-flashover']

model = dict(
    type='MirrorAveragingDetector',
    data_preprocessor=dict(
        type='DetDataPreprocessor',
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        pad_size_divisor=32,
    ),
    backbone=dict(
        type='TimmBackbone',
        model_name='mobilenetv4_conv_small',
        init_cfg=dict(
            type='Pretrained', checkpoint='hf://timm/mobilenetv4_conv_small.e2400_r224_in1k'
        ),
    ),
    neck=dict(type='BiFPN', in_channels=[64, 96, 960], out_channels=channels, num_outs=4),
    bbox_head=dict(
        type='RTMDetSepBNHead',
        num_classes=_base_.insulator_net_data.num_classes,
        in_channels=channels,
        feat_channels=channels,
        stacked_convs=2,
        anchor_generator=dict(type='MlvlPointGenerator', offset=0.5, strides=[8, 16, 32, 64]),
        bbox_coder=dict(type='DistancePointBBoxCoder'),
        loss_cls=dict(type='QualityFocalLoss', use_sigmoid=True),
        loss_bbox=dict(type='GIoULoss', loss_weight=2.0),
        with_objectness=False,
        exp_on_reg=True,
        norm_cfg=dict(type='BN'),
        act_cfg=dict(type='ReLU'),
    ),
    train_cfg=dict(
        assigner=dict(type='DynamicSoftLabelAssigner'), allowed_border=-1, pos_weight=-1
    ),
    test_cfg=dict(
        nms_pre=1000, score_thr=0.02, nms=dict(type='nms', iou_threshold=0.5), max_per_img=100
    ),
)

load = [dict(type='LoadUprightImage'), dict(type='LoadAnnotations')]
pack = dict(type='PackDetInputs')
view = dict(
    type='RandomView',
    size=(672, 384),
    zoom=(0.85, 1.8),
    empty_share=0.13,
    close_share=0.55,
    close_grid=(3, 2),
    backgrounds=_base_.wire_free_sites,
)
train_dataloader = dict(
    batch_size=6,
    num_workers=2,
    persistent_workers=True,
    sampler=dict(type='DefaultSampler', shuffle=True),
    dataset=dict(
        type='RepeatDataset',
        times=10,
        dataset=dict(_base_.insulator_net_data.train, pipeline=[*load, view, pack]),
    ),
)
fit = dict(type='ResizeToFit', scale=(896, 672))  # four flips then cost as much as the wire model
val_dataloader = test_dataloader = dict(
    batch_size=1,
    num_workers=0,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        _base_.insulator_net_data.val, test_mode=True, pipeline=[load[0], fit, load[1], pack]
    ),
)
val_evaluator = test_evaluator = _base_.insulator_net_data.metric
val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=max_epochs, val_interval=max_epochs)
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='TimmMuon', lr=3e-3, weight_decay=0.05, nesterov=True),
    paramwise_cfg=dict(
        norm_decay_mult=0,
        bias_decay_mult=0,
        bypass_duplicate=True,
        custom_keys=dict(backbone=dict(lr_mult=0.5)),
    ),
    clip_grad=dict(max_norm=10),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, by_epoch=False, end=100),
    dict(type='CosineAnnealingLR', eta_min_ratio=0.01, convert_to_iter_based=True),
]
custom_hooks = [dict(type='BFloat16Hook')]
auto_scale_lr = dict(enable=False, base_batch_size=6)
default_hooks = dict(
    checkpoint=dict(max_keep_ckpts=2),
    sync_buffers=dict(type='SyncBuffersHook'),  # all ranks validate with equal statistics
)
randomness = dict(seed=0)
