# The default wire model: wire-net, with a classifier of whole lines.
_base_ = './wire-net.py'

os = __import__('os')  # see _base_/ttpla.py
fittings_root = f'{os.environ.get("PLINSPECT_DATA") or "data"}/fittings'
# TTPLA has few bundles and close-ups. Without these images, the line head rejects many of them.
conductor_fittings = dict(
    type='CocoByNameDataset',
    metainfo=dict(classes=('damper', 'spacer', 'suspension clamp')),
    data_root=fittings_root,
    ann_file='train.json',
    data_prefix=dict(img='images'),
)

model = dict(
    post_processor=dict(threshold=0.3, min_score=0.7),
    line_head=dict(type='LineStripHead'),
)
train_dataloader = dict(
    num_workers=2,
    dataset=dict(
        lines_per_crop=8,
        conductor_fittings=conductor_fittings if os.path.isdir(fittings_root) else None,
    ),
)
