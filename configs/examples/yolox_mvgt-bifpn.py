_base_ = 'mmdet::yolox/yolox_s_8xb8-300e_coco.py'
custom_imports = dict(imports=['plinspect_mm.plugin'])

channels = [128, 256, 512]
model = dict(
    neck=[
        dict(type='MVGT', in_channels=channels, num_views=4),
        dict(type='BiFPN', in_channels=channels, out_channels=128, num_outs=3),
    ]
)
