# The size that the MGA-DETR paper compares with. MMDetection publishes no COCO weights for it.
_base_ = './yolox_s.py'

load_from = None
model = dict(
    backbone=dict(deepen_factor=0.67, widen_factor=0.75),
    neck=dict(in_channels=[192, 384, 768], out_channels=192, num_csp_blocks=2),
    bbox_head=dict(in_channels=192, feat_channels=192),
)
