# Fine-tunes the shipped fittings model on a converted dataset. It keeps the shipped classes.
_base_ = '../fittings/fittings-net.py'

load_from = 'plinspect_mm://weights/fittings-net.pth'
min_fitting_score = {'grading ring': 0.5, 'strain clamp': 0.4}  # off in the shipped model
default_hooks = dict(
    fine_tuning=dict(type='FineTuningHook', tuned_fraction=0.85, distillation_weight=0.05),
    starting_score=dict(type='StartingScoreHook'),
    logger=dict(interval=20),
)

# An epoch has this many samples, times the square root of the number of training images.
epoch_scale = 100
train_cfg = dict(max_epochs=5, val_interval=5)
optim_wrapper = dict(
    optimizer=dict(lr=1e-3, weight_decay=0),
    # The rows of a new class start from nothing.
    paramwise_cfg=dict(custom_keys={'bbox_head.rtm_cls': dict(lr_mult=4)}),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.05, by_epoch=False, end=20),
    dict(type='CosineAnnealingLR', eta_min_ratio=0.05, convert_to_iter_based=True),
]

for transform in _base_.train_dataloader.dataset.pipeline:
    if 'backgrounds' in transform:
        transform.backgrounds = []
del transform
_base_.val_dataloader = _base_.test_dataloader
_base_.val_evaluator = _base_.test_evaluator = dict(type='CocoByNameMetric')
_base_.val_cfg = dict(type='ValLoop')
