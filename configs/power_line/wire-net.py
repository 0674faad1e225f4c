# The shipped wire model, and its training from ImageNet weights.
_base_ = ['../_base_/ttpla.py', '../_base_/no_wires.py', '../_base_/default_runtime.py']
custom_imports = dict(imports=['plinspect_mm.plugin'])

max_epochs = 20  # of 500 steps

model = dict(
    type='TiledDetector',
    detector_type='WireDetector',
    tile_size=(1024, 608),  # four tiles cover a 16:9 image at the working scale
    overlap=128,
    pad=False,
    half_precision=True,
    post_processor=dict(type='CDGFA', threshold=0.5, min_score=0.45, min_length=320),
    data_preprocessor=dict(
        type='DetDataPreprocessor',
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        pad_size_divisor=32,
    ),
    backbone=dict(
        type='WireBackbone',
        init_cfg=dict(
            type='Pretrained', checkpoint='hf://timm/mobilenetv4_conv_small.e2400_r224_in1k'
        ),
    ),
    decode_head=dict(
        type='WireDecoder', in_channels=[32, 32, 64, 96, 128], channels=[32, 48, 64, 64]
    ),
)

train_dataloader = dict(
    batch_size=6,
    num_workers=0,  # a crop takes a few milliseconds; on a GPU, use 4 or more
    sampler=dict(type='DefaultSampler', shuffle=True),
    dataset=dict(
        type='WireCropDataset',
        datasets=_base_.train_sets,
        backgrounds=_base_.all_wire_free_sites,
        exclude=r'ttpla/train/(29|36|63|78|105)_',  # the flights on which settings are chosen
        crop_size=384,
        length=3000,
        wire_share=0.42,
        hard_share=0.42,
        background_share=0.1,
        paint_share=0.06,
        sky_share=0.03,
        augmentation=[
            dict(type='RandomWireCrop', upright_probability=0.4, close_up_probability=0.22),
            dict(type='RandomHistogramMatch'),
            dict(type='RenderScenery'),
            # With fewer rendered wires, the network rejects bright, near-vertical ones.
            dict(type='RenderWires', probability=0.2, background_probability=0.6),
            dict(type='RandomCameraEffects'),
        ],
        pipeline=[dict(type='PackDetInputs')],
    ),
)
custom_hooks = [dict(type='HardExampleMiningHook', images_per_epoch=150, begin_epoch=1)]

test_pipeline = [
    dict(type='LoadUprightImage'),
    dict(type='ResizeToWireScale'),
    dict(type='LoadAnnotations', with_mask=True, poly2mask=False),
    dict(type='PackFrame'),
]
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader
tta_model = dict(type='WireTTAModel')

# Validation runs only after the last epoch, so that it selects no checkpoint.
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=max_epochs, val_interval=max_epochs)
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='TimmMuon', lr=4e-3, weight_decay=0.05, nesterov=True),
    paramwise_cfg=dict(norm_decay_mult=0, bias_decay_mult=0),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, by_epoch=False, end=100),
    dict(type='CosineAnnealingLR', eta_min_ratio=0.01, convert_to_iter_based=True),
]
auto_scale_lr = dict(enable=False, base_batch_size=6)
default_hooks = dict(
    checkpoint=dict(max_keep_ckpts=2),
    sync_buffers=dict(type='SyncBuffersHook'),  # all ranks validate with equal statistics
)
randomness = dict(seed=0)
