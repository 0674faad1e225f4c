# Fine-tunes the shipped wire model on a converted dataset.
_base_ = '../power_line/wire-net.py'

load_from = 'plinspect_mm://weights/wire-net.pth'
model = dict(backbone=dict(init_cfg=None))  # `load_from` has the backbone's weights
train_dataloader = dict(dataset=dict(backgrounds=[], exclude=None))
custom_hooks = [dict(type='HardExampleMiningHook', images_per_epoch=150, begin_epoch=0)]
train_cfg = dict(max_epochs=2, val_interval=1)
optim_wrapper = dict(optimizer=dict(lr=1e-3))
