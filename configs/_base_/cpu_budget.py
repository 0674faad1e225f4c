# For `plinspect compare --settings`: a schedule for DETR and MGA-DETR that a CPU can finish.
_base_ = './new_layers.py'

load_from = 'hf://facebook/detr-resnet-50'
size = (704, 544)
epochs = 10

no_dropout = dict(self_attn_cfg=dict(dropout=0.0), ffn_cfg=dict(ffn_drop=0.0))
model = dict(
    backbone=dict(frozen_stages=4),
    encoder=dict(layer_cfg=no_dropout),
    decoder=dict(layer_cfg=dict(no_dropout, cross_attn_cfg=dict(dropout=0.0))),
)
custom_hooks = [dict(type='BFloat16Hook'), dict(type='FeatureCacheHook')]

load = [dict(type='LoadUprightImage'), dict(type='LoadAnnotations')]
resize = dict(type='Resize', scale=size, keep_ratio=True)
flips = [dict(type='RandomFlip', prob=0.5)]  # each outcome is one entry of the feature cache
pack = dict(type='PackDetInputs')
in_process = dict(num_workers=0, persistent_workers=False)
train_dataloader = dict(
    in_process, batch_size=2, dataset=dict(pipeline=[*load, resize, *flips, pack])
)
test_dataloader = dict(in_process, dataset=dict(pipeline=[load[0], resize, pack]))

# The validation set is used only for the final evaluation, so there is no plateau scheduler.
val_dataloader = val_evaluator = val_cfg = None
train_cfg = dict(max_epochs=epochs)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.1, by_epoch=False, end=20),
    dict(type='CosineAnnealingLR', convert_to_iter_based=True),
]
default_hooks = dict(checkpoint=dict(interval=1, max_keep_ckpts=1, save_best=None))

# Every row trains its new layers in the same way.
optim_wrapper = _base_.new_layer_optim_wrapper
optim_wrapper.optimizer.update(lr=1e-4, weight_decay=1e-3)
new_parts = ('view_mixers', 'lateral_convs.0', 'lateral_convs.1', 'fusions')
optim_wrapper.paramwise_cfg.custom_keys.update({key: dict(lr_mult=10) for key in new_parts})
auto_scale_lr = dict(enable=False)
