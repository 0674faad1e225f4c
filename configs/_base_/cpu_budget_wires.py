# For `plinspect compare --settings`: schedules for power_line/tables/ that a CPU can finish.
# Each model starts from ImageNet, and takes the same number of steps.
steps = 600
min_score = 0.1  # instance scores are low after such a short schedule

short_run = dict(
    load_from=None,
    val_dataloader=None,
    val_evaluator=None,
    val_cfg=None,
    train_cfg=dict(_delete_=True, type='FastResumeTrainLoop', max_iters=steps),
    param_scheduler=[
        dict(type='LinearLR', start_factor=0.02, by_epoch=False, end=50),
        dict(type='CosineAnnealingLR', by_epoch=False, end=steps),
    ],
    default_hooks=dict(
        checkpoint=dict(by_epoch=False, interval=100, max_keep_ckpts=2, save_best=None)
    ),
    log_processor=dict(by_epoch=False),
    custom_hooks=[dict(type='BFloat16Hook')],
)
in_process = dict(num_workers=0, persistent_workers=False)
width = 64
resnet18 = dict(
    short_run,
    train_dataloader=dict(in_process, batch_size=1),
    test_evaluator=dict(score_thr=min_score),
    optim_wrapper=dict(optimizer=dict(_delete_=True, type='AdamW', lr=4e-4, weight_decay=0.05)),
)
features = dict(
    backbone=dict(
        depth=18,
        frozen_stages=1,
        norm_eval=True,
        init_cfg=dict(_delete_=True, type='Pretrained', checkpoint='hf://timm/resnet18.a1_in1k'),
    ),
    neck=dict(in_channels=[64, 128, 256, 512], out_channels=width),
)
mask_rcnn = dict(
    features,
    rpn_head=dict(in_channels=width, feat_channels=width),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=width),
        mask_roi_extractor=dict(out_channels=width),
        bbox_head=dict(in_channels=width, fc_out_channels=256),
        mask_head=dict(in_channels=width, conv_out_channels=width),
    ),
    test_cfg=dict(rpn=dict(max_per_img=100), rcnn=dict(score_thr=min_score, max_per_img=30)),
)
yolact = dict(
    features,
    bbox_head=dict(in_channels=width, feat_channels=width),
    mask_head=dict(in_channels=width, proto_channels=(width, width, width, None, width, 32)),
)

rows = {
    'mask-rcnn*': dict(resnet18, model=mask_rcnn),
    '*_cdgfa*': dict(model=dict(post_processor=dict(threshold=min_score))),
    '*_erosion': dict(model=dict(post_processor=dict(threshold=min_score))),
    'yolact*': dict(
        resnet18, model=yolact, train_dataloader=dict(resnet18['train_dataloader'], batch_size=4)
    ),
    'wire-net': dict(
        short_run,
        train_dataloader=dict(in_process, batch_size=8, dataset=dict(crop_size=256)),
    ),
}
del steps, min_score, short_run, in_process, width, resnet18, features, mask_rcnn, yolact
