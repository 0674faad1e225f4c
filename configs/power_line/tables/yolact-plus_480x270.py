# YOLACT++ on the paper's best tile size for it, from YOLACT's COCO weights.
from mmengine import Config

_base_ = './mask-rcnn_480x270.py'

load_from = 'https://download.openmmlab.com/mmdetection/v2.0/yolact/yolact_r101_1x8_coco/yolact_r101_1x8_coco_20200908-4cbe9101.pth'
tile_size = (480, 270)

# Only the model is needed, and a second base may not repeat the keys of the first.
model = Config.fromstring("_base_ = 'mmdet::yolact/yolact_r101_1xb8-55e_coco.py'", '.py').model
model.update(_delete_=True, type='TiledDetector', detector_type='YOLACT', tile_size=tile_size)
model.backbone.update(type='DeformableResNet', interval=3, init_cfg=None)
model.bbox_head.num_classes = 1
model.bbox_head.anchor_generator.update(
    scales_per_octave=3, strides=[8, 16, 32, 64, 128], centers=None, center_offset=0.5
)
model.mask_head.update(type='RescoringProtonet', num_classes=1)

for dataset in _base_.train_dataloader.dataset.datasets:
    dataset.pipeline[3].scale = tile_size
for loader in (_base_.val_dataloader, _base_.test_dataloader):
    loader.dataset.pipeline[1].scale = (3840, 2160)
del Config, loader

# A score is the class score times the predicted mask IoU, which is about 0.5 for a wire.
val_evaluator = test_evaluator = dict(score_thr=0.25)
