# Mask R-CNN on a converted dataset. CDGFA's `paper` preset drops wires that are not parallel.
_base_ = '../power_line/mask-rcnn_r50_imagenet.py'

model = dict(post_processor=dict(preset='default'))
