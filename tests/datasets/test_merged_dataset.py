import pytest

from plinspect_mm.datasets import MergedDataset

CLASSES = ('damper', 'broken', 'Insulator', 'spacer')


def make_dataset_cfg(data_root, *classes, **extra):
    return dict(
        type='CocoByNameDataset',
        metainfo=dict(classes=classes),
        data_root=str(data_root / 'insulators'),
        ann_file='train.json',
        data_prefix=dict(img='images'),
        indices=1,
        **extra,
    )


def test_labels_are_mapped_by_name_and_each_sample_lists_its_annotated_labels(data_root):
    datasets = [
        make_dataset_cfg(data_root, 'insulator', 'broken'),
        make_dataset_cfg(data_root, 'insulator', absent_classes=['spacer'], times=2),
    ]
    merged = MergedDataset(datasets, metainfo=dict(classes=CLASSES))
    samples = [
        ([instance['bbox_label'] for instance in info['instances']], info['annotated_labels'])
        for info in map(merged.get_data_info, range(len(merged)))
    ]
    assert samples == [([2, 1], (1, 2)), ([2], (2, 3)), ([2], (2, 3))]


def test_class_outside_the_merged_list_raises(data_root):
    with pytest.raises(ValueError, match=r"\['pollution-flashover'\] are not in the merged"):
        MergedDataset(
            [make_dataset_cfg(data_root, 'pollution-flashover')], metainfo=dict(classes=CLASSES)
        )
