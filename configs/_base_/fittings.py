# The dataset of MGA-DETR, its ablations and every baseline. docs/fittings.md shows the directory.
os = __import__('os')  # see ttpla.py

fittings_classes = {
    'fittings': (
        'insulator', 'damper', 'spacer', 'grading ring', 'yoke plate', 'suspension clamp',
        'strain clamp', 'bird nest',
    ),
    'insulators': ('insulator', 'broken', 'pollution-flashover'),
    'InsPLAD': (
        'yoke', 'yoke suspension', 'spacer', 'stockbridge damper', 'lightning rod shackle',
        'lightning rod suspension', 'polymer insulator', 'glass insulator', 'tower id plate',
        'vari-grip', 'polymer insulator lower shackle', 'polymer insulator upper shackle',
        'polymer insulator tower shackle', 'glass insulator big shackle',
        'glass insulator small shackle', 'glass insulator tower shackle', 'spiral damper',
    ),
    # The paper's three datasets are private. These are their class names.
    'FD-9': (
        'bolt', 'pre-twisted suspension clamp', 'u-type hanging ring', 'hanging board',
        'adjusting board', 'bowl head hanging board', 'bag-type suspension clamp', 'yoke plate',
        'weight',
    ),
    'FD-12': (
        'pre-twisted suspension clamp', 'bag-type suspension clamp', 'shielded ring',
        'grading ring', 'spacer', 'wedge-type strain clamp', 'shockproof hammer', 'hanging board',
        'weight', 'parallel groove clamp', 'u-type hanging ring', 'yoke plate',
    ),
    # The paper prints "class" for "clamp" in three of these names.
    'FD-25': (
        'triangle yoke plate', 'right angle hanging board', 'u-type hanging ring',
        'adjusting board', 'hanging board', 'towing board', 'sub-conductor spacer',
        'shielded ring', 'grading ring', 'shock hammer', 'pre-twisted suspension clamp',
        'bird nest', 'glass insulator without coating', 'compression tension clamp',
        'suspension clamp', 'composite insulator', 'bowl hanging board', 'ball hanging ring',
        'yoke plate', 'weight', 'extension rod', 'glass insulator with coating',
        'lc-type yoke plate', 'upper-level suspension clamp', 'interphase spacer',
    ),
}  # fmt: skip


def _describe_dataset(name, classes):
    root = f'{os.environ.get("PLINSPECT_DATA") or "data"}/{name}'
    dataset = dict(
        type='CocoByNameDataset',
        metainfo=dict(classes=classes),
        data_root=root,
        data_prefix=dict(img='images'),
    )
    return dict(
        num_classes=len(classes),
        train=dict(dataset, ann_file='train.json', filter_cfg=dict(filter_empty_gt=False)),
        val=dict(dataset, ann_file='val.json'),
        metric=dict(type='CocoByNameMetric', ann_file=f'{root}/val.json', classwise=True),
    )


fittings_name = os.environ.get('PLINSPECT_FITTINGS')
if fittings_name and fittings_name not in fittings_classes:
    raise ValueError(
        f'PLINSPECT_FITTINGS must be one of {", ".join(fittings_classes)}, got {fittings_name!r}'
    )
# Separate keys, since two bases of a config may not both set `train_dataloader`. The second is for
# insulator-net.py, whose weights have the classes of `insulators`.
fittings, insulator_net_data = (
    _describe_dataset(name, fittings_classes[name])
    for name in (fittings_name or 'fittings', fittings_name or 'insulators')
)
del fittings_name, fittings_classes
