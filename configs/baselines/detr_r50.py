_base_ = ['mmdet::detr/detr_r50_8xb2-150e_coco.py', '../_base_/fittings.py']
custom_imports = dict(imports=['plinspect_mm.plugin'])

load_from = 'https://download.openmmlab.com/mmdetection/v3.0/detr/detr_r50_8xb2-150e_coco/detr_r50_8xb2-150e_coco_20221023_153551-436d03e8.pth'
model = dict(
    backbone=dict(init_cfg=None),  # `load_from` includes the backbone
    bbox_head=dict(num_classes=_base_.fittings.num_classes),
)

train_dataloader = dict(dataset=_base_.fittings.train)
val_dataloader = test_dataloader = dict(dataset=_base_.fittings.val)
val_evaluator = test_evaluator = _base_.fittings.metric
auto_scale_lr = dict(base_batch_size=16)
default_hooks = dict(checkpoint_match=dict(type='CheckpointMatchHook'))
