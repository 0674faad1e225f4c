# Fine-tunes insulator-net on a converted dataset, whose classes replace the model's.
_base_ = '../fittings/insulator-net.py'

load_from = 'plinspect_mm://weights/insulator-net.pth'
model = dict(backbone=dict(init_cfg=None))  # `load_from` has the backbone's weights
default_hooks = dict(starting_score=dict(type='StartingScoreHook'))
for transform in _base_.train_dataloader.dataset.dataset.pipeline:
    if 'backgrounds' in transform:
        transform.backgrounds = []
del transform
