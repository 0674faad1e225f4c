_base_ = ['mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py', '../_base_/fittings.py']
custom_imports = dict(imports=['plinspect_mm.plugin'])

load_from = 'https://download.openmmlab.com/mmdetection/v2.0/faster_rcnn/faster_rcnn_r50_fpn_1x_coco/faster_rcnn_r50_fpn_1x_coco_20200130-047c8118.pth'
model = dict(
    backbone=dict(init_cfg=None),  # `load_from` includes the backbone
    roi_head=dict(bbox_head=dict(num_classes=_base_.fittings.num_classes)),
)

train_dataloader = dict(dataset=_base_.fittings.train)
val_dataloader = test_dataloader = dict(dataset=_base_.fittings.val)
val_evaluator = test_evaluator = _base_.fittings.metric
auto_scale_lr = dict(base_batch_size=16)
default_hooks = dict(checkpoint_match=dict(type='CheckpointMatchHook'))
