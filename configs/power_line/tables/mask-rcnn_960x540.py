# The tile sizes are those in a 4K frame. A frame of any size is split into the same grid, here 4×4,
# and each tile is resized to 960×540.
_base_ = '../mask-rcnn_r50.py'

model = dict(post_processor=None)
for dataset in _base_.train_dataloader.dataset.datasets:
    dataset.pipeline[2].update(crop_type='relative', crop_size=(1 / 4, 1 / 4))
    dataset.pipeline.insert(3, dict(type='Resize', scale=_base_.tile_size, keep_ratio=True))

load, *label_and_pack = _base_.test_dataloader.dataset.pipeline
test_pipeline = [load, dict(type='ResizeToFit', scale=(3840, 2160)), *label_and_pack]
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
