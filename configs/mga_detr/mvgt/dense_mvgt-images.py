# The paper's form: each view is a warped image, and costs one more pass of the backbone.
_base_ = './dense_no-mvgt.py'

model = dict(
    backbone=dict(type='MultiViewBackbone', backbone_type=_base_.model.backbone.type),
    neck=[dict(_base_.mvgt, warp_images=True), _base_.bifpn],
)
