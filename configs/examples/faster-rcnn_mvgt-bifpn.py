_base_ = 'mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py'
custom_imports = dict(imports=['plinspect_mm.plugin'])

channels = [256, 512, 1024, 2048]
model = dict(
    neck=[
        dict(type='MVGT', in_channels=channels, num_views=4),
        dict(type='BiFPN', in_channels=channels, out_channels=256, num_outs=5),
    ]
)
