# The fittings paper's model, with the settings of its section 3.
_base_ = '../baselines/detr_r50.py'

load_from = 'hf://facebook/detr-resnet-50'
max_epochs = 50  # the paper does not specify it
channels = [512, 1024, 2048]

mvgt = dict(type='MVGT', in_channels=channels, num_views=4)
bifpn = dict(type='BiFPN', in_channels=channels, out_channels=256, num_outs=5)
model = dict(
    type='MGADETR',
    backbone=dict(out_indices=(1, 2, 3)),
    neck=[mvgt, bifpn],
    num_fine_levels=2,
    encoder=dict(type='AMMEncoder', fine_tokens=300, pruning_schedule=(0.1, 0.5)),
)

# For the ablations: DETR's own modules, which replace the ones that an ablation removes.
projection = dict(_base_.model.neck)
plain_encoder = dict(_base_.model.encoder, _delete_=True)
without_bifpn = dict(
    backbone=dict(out_indices=(3,)),
    neck=[dict(mvgt, in_channels=channels[-1:]), projection],
    num_fine_levels=0,
    encoder=dict(fine_tokens=0),
)

train_dataloader = dict(batch_size=2)  # on each of the paper's four GPUs
auto_scale_lr = dict(base_batch_size=8)
optim_wrapper = dict(optimizer=dict(lr=1e-4, weight_decay=1e-3))
train_cfg = dict(max_epochs=max_epochs)
param_scheduler = [
    dict(type='CosineAnnealingLR', convert_to_iter_based=True),
    dict(type='ReduceOnPlateauLR', monitor='coco/bbox_mAP', rule='greater', factor=0.9, patience=0),
]
default_hooks = dict(
    checkpoint=dict(max_keep_ckpts=2, save_best='coco/bbox_mAP'),
    sync_buffers=dict(type='SyncBuffersHook'),  # or each rank validates with its own batch norms
)
