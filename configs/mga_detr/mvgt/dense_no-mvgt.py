# A cheap test bed for MVGT: the small dense detector on the fittings dataset, from ImageNet.
# Training has no rotation or perspective, which would hide the effect of the views.
_base_ = '../../fittings/insulator-net.py'

max_epochs = 6
bifpn = _base_.model.neck
mvgt = dict(type='MVGT', in_channels=bifpn.in_channels)
model = dict(type='SingleStageDetector', bbox_head=dict(num_classes=_base_.fittings.num_classes))

fit = dict(type='Resize', scale=(704, 544), keep_ratio=True)
pipeline = [*_base_.load, fit, dict(type='RandomFlip', prob=0.5), _base_.pack]
train_dataloader = dict(
    batch_size=4,
    num_workers=0,
    persistent_workers=False,
    dataset=dict(_base_.fittings.train, _delete_=True, pipeline=pipeline),
)
pipeline = [_base_.load[0], fit, _base_.pack]
val_dataloader = test_dataloader = dict(dataset=dict(_base_.fittings.val, pipeline=pipeline))
val_evaluator = test_evaluator = _base_.fittings.metric
train_cfg = dict(max_epochs=max_epochs, val_interval=max_epochs)
auto_scale_lr = dict(base_batch_size=4)
del pipeline
