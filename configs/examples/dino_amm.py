_base_ = 'mmdet::dino/dino-4scale_r50_8xb2-12e_coco.py'
custom_imports = dict(imports=['plinspect_mm.plugin'])

# With box supervision the dropped tokens are skipped in training too.
model = dict(
    type='AMMDINO',
    encoder=dict(
        type='AMMEncoder',
        supervision='boxes',
        prune_before=(0, 1, 2),
        keep_ratios=(0.5, 0.4, 0.3),
        pruning_schedule=(0.1, 0.5),
    ),
)
