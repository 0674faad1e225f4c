# A small Mask R-CNN that detects short pieces of wire, on 960×540 tiles of a 1920×1080 frame.
# docs/deviations.md gives the reason for each change.
_base_ = '../tables/mask-rcnn_1920x1080.py'

load_from = None
max_iters = 8000
piece_size, stride, width = 96, 8, 64

roi_extractor = dict(out_channels=width, featmap_strides=[stride])
model = dict(
    backbone=dict(
        _delete_=True,
        type='TimmBackbone',
        model_name='mobilenetv4_conv_small',
        init_cfg=dict(
            type='Pretrained', checkpoint='hf://timm/mobilenetv4_conv_small.e2400_r224_in1k'
        ),
    ),
    # All pieces have one size, so one feature level and one anchor suffice.
    neck=[
        dict(
            type='ChannelMapper',
            in_channels=[64, 96, 960],
            out_channels=width,
            kernel_size=1,
            norm_cfg=dict(type='BN'),
        ),
        dict(type='HRFPN', in_channels=[width] * 3, out_channels=width, num_outs=1),
    ],
    rpn_head=dict(
        in_channels=width,
        feat_channels=width,
        anchor_generator=dict(scales=[piece_size / stride], ratios=[1.0], strides=[stride]),
    ),
    roi_head=dict(
        bbox_roi_extractor=roi_extractor,
        mask_roi_extractor=roi_extractor,
        bbox_head=dict(in_channels=width, fc_out_channels=256),
        mask_head=dict(in_channels=width, conv_out_channels=width, num_convs=3),
    ),
    train_cfg=dict(
        rpn=dict(assigner=dict(pos_iou_thr=0.6)),
        rpn_proposal=dict(max_per_img=300),
        rcnn=dict(sampler=dict(num=64, pos_fraction=0.5)),
    ),
    test_cfg=dict(
        rpn=dict(nms_pre=3000, max_per_img=400, nms=dict(iou_threshold=0.6)),
        rcnn=dict(score_thr=0.2, max_per_img=200),
    ),
)

for dataset in _base_.train_dataloader.dataset.datasets:
    dataset.pipeline[2].allow_negative_crop = True
    dataset.pipeline[4:-1] = [
        dict(type='RandomFlip', prob=0.75, direction=['horizontal', 'vertical', 'diagonal']),
        dict(type='PhotoMetricDistortion', hue_delta=9),
        dict(type='SplitWiresIntoPieces', side_length=piece_size),
    ]
train_dataloader = dict(batch_size=2, num_workers=0, persistent_workers=False)

train_cfg = dict(max_iters=max_iters, val_interval=max_iters)
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type='TimmMuon', lr=2e-3, weight_decay=0.05, nesterov=True),
    paramwise_cfg=dict(
        norm_decay_mult=0, bias_decay_mult=0, custom_keys=dict(backbone=dict(lr_mult=0.5))
    ),
    clip_grad=dict(max_norm=10),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, by_epoch=False, end=50),
    dict(type='CosineAnnealingLR', by_epoch=False, eta_min_ratio=0.01),
]
auto_scale_lr = dict(base_batch_size=2)
default_hooks = dict(
    checkpoint=dict(interval=250, save_best=None), sync_buffers=dict(type='SyncBuffersHook')
)
