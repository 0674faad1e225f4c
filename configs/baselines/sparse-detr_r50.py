# No COCO weights fit MMDetection's layers, so it starts from those of the two-stage Deformable DETR
# that it prunes.
_base_ = './deformable-detr_r50.py'

load_from = 'https://download.openmmlab.com/mmdetection/v3.0/deformable_detr/deformable-detr-refine-twostage_r50_16xb2-50e_coco/deformable-detr-refine-twostage_r50_16xb2-50e_coco_20221021_184714-acc8a5ff.pth'
model = dict(type='SparseDETR', keep_ratio=0.3, as_two_stage=True, with_box_refine=True)
auto_scale_lr = dict(base_batch_size=16)
