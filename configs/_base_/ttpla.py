# The TTPLA datasets and their evaluation on whole frames. docs/training.md shows the directories.

# MMEngine's placeholder for environment variables fails on a value with a backslash or a quote, and
# an `import` statement would make MMEngine parse this file as a pure-Python config.
os = __import__('os')
data_root = os.environ.get('PLINSPECT_DATA') or 'data'
metainfo = dict(classes=('cable',))

train_sets = [
    dict(
        type='LabelMePolygonDataset',
        metainfo=metainfo,
        data_prefix=dict(img=f'{data_root}/ttpla/{split}'),
    )
    for split in ('train', 'train-equalised')
    if split == 'train' or os.path.isdir(f'{data_root}/ttpla/{split}')
]

val_dataloader = dict(
    batch_size=1,
    num_workers=0,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='LabelMePolygonDataset',
        metainfo=metainfo,
        data_prefix=dict(img=f'{data_root}/ttpla/val'),
        test_mode=True,
        pipeline=[
            dict(type='LoadUprightImage'),
            dict(type='LoadAnnotations', with_mask=True, poly2mask=False),
            dict(type='PackFrame'),
        ],
    ),
)
test_dataloader = val_dataloader

val_evaluator = dict(type='PowerLineMetric')
test_evaluator = val_evaluator
val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')
