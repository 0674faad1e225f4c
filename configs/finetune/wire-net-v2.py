# Fine-tunes the wire model of the same name on a converted dataset.
_base_ = '../power_line/wire-net-v2.py'

load_from = 'plinspect_mm://weights/wire-net-v2.pth'
model = dict(backbone=dict(init_cfg=None))  # `load_from` has the backbone's weights
default_hooks = dict(
    fine_tuning=dict(type='FineTuningHook', tuned_fraction=0.3),
    starting_score=dict(type='StartingScoreHook'),
)

train_dataloader = dict(
    dataset=dict(backgrounds=[], conductor_fittings=None, exclude=None, length=1200)
)
custom_hooks = [dict(type='HardExampleMiningHook', images_per_epoch=150, begin_epoch=0)]
train_cfg = dict(max_epochs=2, val_interval=2)
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type='AdamW', lr=7e-5, weight_decay=0),
    paramwise_cfg=dict(custom_keys=dict(line_head=dict(lr_mult=5))),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.05, by_epoch=False, end=20),
    dict(type='CosineAnnealingLR', eta_min_ratio=0.05, convert_to_iter_based=True),
]
