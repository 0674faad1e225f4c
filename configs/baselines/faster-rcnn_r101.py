# The size that the MGA-DETR paper compares with.
_base_ = './faster-rcnn_r50.py'

load_from = 'https://download.openmmlab.com/mmdetection/v2.0/faster_rcnn/faster_rcnn_r101_fpn_1x_coco/faster_rcnn_r101_fpn_1x_coco_20200130-f513f705.pth'
model = dict(backbone=dict(depth=101))
