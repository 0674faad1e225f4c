# wire-net-v2 at twice the strides, which halves the network's time. It has no shipped weights.
_base_ = './wire-net-v2.py'

decay_epoch, max_epochs = 17, 21  # of 500 steps

model = dict(
    tile_size=(2048, 2048),
    backbone=dict(downscale=2),
    decode_head=dict(type='WireContextDecoder', channels=[16, 48, 64, 64, 64]),
)
train_dataloader = dict(dataset=dict(crop_size=512, wire_share=0.54, hard_share=0.3))
train_cfg = dict(max_epochs=max_epochs, val_interval=max_epochs)
custom_hooks = [dict(type='HardExampleMiningHook', images_per_epoch=200, begin_epoch=1)]
param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, by_epoch=False, end=100),
    dict(
        type='LinearLR',
        start_factor=1,
        end_factor=0.01,
        begin=decay_epoch,
        end=max_epochs,
        convert_to_iter_based=True,
    ),
]
