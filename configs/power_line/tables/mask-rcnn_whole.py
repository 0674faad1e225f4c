_base_ = './mask-rcnn_960x540.py'

grid = 1
for dataset in _base_.train_dataloader.dataset.datasets:
    dataset.pipeline[2].crop_size = (1 / grid, 1 / grid)
for loader in (_base_.val_dataloader, _base_.test_dataloader):
    loader.dataset.pipeline[1].scale = (960 * grid, 540 * grid)
del loader
