_base_ = 'mmdet::detr/detr_r50_8xb2-150e_coco.py'
custom_imports = dict(imports=['plinspect_mm.plugin'])

# MMDetection's DETR hard-codes its encoder. MGADETR accepts another, and is otherwise the same.
model = dict(
    type='MGADETR',
    encoder=dict(
        type='AMMEncoder',
        prune_before=(1, 2, 3),
        keep_ratios=(0.6, 0.4, 0.3),
        pruning_schedule=(0.1, 0.5),
    ),
)
