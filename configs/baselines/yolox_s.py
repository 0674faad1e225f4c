_base_ = ['mmdet::yolox/yolox_s_8xb8-300e_coco.py', '../_base_/fittings.py']
custom_imports = dict(imports=['plinspect_mm.plugin'])

load_from = 'https://download.openmmlab.com/mmdetection/v2.0/yolox/yolox_s_8x8_300e_coco/yolox_s_8x8_300e_coco_20211121_095711-4592a793.pth'
model = dict(bbox_head=dict(num_classes=_base_.fittings.num_classes))

train_dataloader = dict(dataset=dict(dataset=_base_.fittings.train))
val_dataloader = test_dataloader = dict(dataset=_base_.fittings.val)
val_evaluator = test_evaluator = _base_.fittings.metric
auto_scale_lr = dict(base_batch_size=64)
default_hooks = dict(checkpoint_match=dict(type='CheckpointMatchHook'))
