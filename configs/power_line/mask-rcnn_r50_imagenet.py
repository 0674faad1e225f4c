# For machines that reach Hugging Face but not OpenMMLab: only the backbone is pretrained.
_base_ = './mask-rcnn_r50.py'

load_from = None
model = dict(
    backbone=dict(
        init_cfg=dict(_delete_=True, type='Pretrained', checkpoint='hf://timm/resnet50.tv_in1k')
    )
)
