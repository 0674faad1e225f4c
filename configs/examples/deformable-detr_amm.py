_base_ = 'mmdet::deformable_detr/deformable-detr_r50_16xb2-50e_coco.py'
custom_imports = dict(imports=['plinspect_mm.plugin'])

# With box supervision the dropped tokens are skipped in training too.
model = dict(
    type='AMMDeformableDETR',
    encoder=dict(
        type='AMMEncoder',
        supervision='boxes',
        prune_before=(0, 1, 2),
        keep_ratios=(0.5, 0.4, 0.3),
        pruning_schedule=(0.1, 0.5),
    ),
)
