"""`CocoByNameDataset`, and `CocoByNameMetric` on its samples."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as coco_mask

from plinspect_mm.annotations import AnnotationError
from plinspect_mm.annotations.coco_by_name import read_coco_by_name
from plinspect_mm.datasets import CocoByNameDataset
from plinspect_mm.evaluation.metrics.coco_by_name_metric import CocoByNameMetric

pytestmark = pytest.mark.usefixtures('load_config')  # which sets the registry scope
CLASSES = ('insulator', 'broken', 'pollution-flashover')


def write_coco(directory, annotations, categories, image_id=1, size_wh=(40, 20), **save_options):
    Image.new('RGB', (40, 20)).save(directory / 'a.jpg', **save_options)
    document = dict(
        images=[dict(id=image_id, file_name='a.jpg', width=size_wh[0], height=size_wh[1])],
        categories=[dict(id=key, name=name) for key, name in categories],
        annotations=[dict(entry, image_id=image_id) for entry in annotations],
    )
    (directory / 'a.json').write_text(json.dumps(document))
    return directory / 'a.json'


def build_dataset(path, classes, image_directory='', **load_options):
    steps = ['LoadImageFromFile', 'LoadAnnotations', 'PackDetInputs']
    pipeline = [dict(type=step) for step in steps]
    pipeline[1].update(load_options)
    return CocoByNameDataset(
        ann_file=str(path),
        data_prefix=dict(img=str(path.parent / image_directory)),
        metainfo=dict(classes=classes),
        pipeline=pipeline,
    )


def score_ground_truth(dataset, predicted_labels=(0, 1, 2), **settings):
    metric = CocoByNameMetric(dataset.ann_file, classwise=True, **settings)
    metric.dataset_meta = dataset.metainfo
    for item in dataset:
        sample = item['data_samples']
        gt = sample.gt_instances[
            torch.isin(sample.gt_instances.labels, torch.tensor(predicted_labels))
        ]
        predictions = dict(bboxes=gt.bboxes.tensor, labels=gt.labels, scores=torch.ones(len(gt)))
        metric.process({}, [sample.to_dict() | dict(pred_instances=predictions)])
    return metric.evaluate(len(dataset))


def test_labels_and_class_scores_follow_the_configs_names(data_root):
    dataset = build_dataset(data_root / 'insulators/val.json', CLASSES, 'images')
    assert [x['data_samples'].gt_instances.labels.tolist() for x in dataset] == [[0, 1], [2], []]
    scores = score_ground_truth(dataset, predicted_labels=[0])
    assert [scores[f'coco/{name}_precision'] for name in CLASSES] == [1, 0, 0]


@pytest.mark.parametrize(('image_id', 'category_id'), [(42, 7), ('42', '7'), ('north-1', 'pole')])
def test_result_file_has_the_ids_of_the_annotation_file(tmp_path, image_id, category_id):
    categories = [(0, 'pole'), (3, 'nest'), (category_id, 'pole')]  # Roboflow repeats a name
    path = write_coco(
        tmp_path, [dict(category_id=category_id, bbox=[1, 2, 9, 9])], categories, image_id
    )
    prefix = tmp_path / 'results'
    scores = score_ground_truth(build_dataset(path, ('nest', 'pole')), outfile_prefix=str(prefix))
    (entry,) = json.loads(prefix.with_suffix('.bbox.json').read_text())
    assert (entry['image_id'], entry['category_id']) == (image_id, category_id)
    assert scores['coco/bbox_mAP'] == 1


def test_boxes_follow_exif_orientation_in_training_and_scoring(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = write_coco(
        tmp_path, [dict(category_id=1, bbox=[0, 0, 20, 10])], [(1, 'pole')], exif=exif
    )
    with pytest.warns(UserWarning, match='EXIF orientation'):
        dataset = build_dataset(path, ('pole',))
        assert score_ground_truth(dataset)['coco/bbox_mAP'] == 1
    assert dataset[0]['data_samples'].gt_instances.bboxes.tensor.tolist() == [[10, 0, 20, 20]]


@pytest.mark.parametrize('poly2mask', [False, True])
def test_brush_mask_is_a_ground_truth_wire(tmp_path, poly2mask):
    mask = np.zeros((20, 40), np.uint8, order='F')
    mask[8:12, 2:38] = 1
    rle = dict(size=[20, 40], counts=coco_mask.encode(mask)['counts'].decode())
    entry = dict(category_id=1, bbox=[2, 8, 36, 4], iscrowd=1, segmentation=rle)
    path = write_coco(tmp_path, [entry], [(1, 'cable')])
    with pytest.warns(UserWarning, match='counts as an object'):
        dataset = build_dataset(path, ('cable',), with_mask=True, poly2mask=poly2mask)
    (actual,) = dataset[0]['data_samples'].gt_instances.masks.to_ndarray()
    assert (actual != mask).sum() <= 4  # the corners


def test_ignored_and_thin_annotations_are_not_dropped(tmp_path):
    entries = [dict(bbox=[0, 0, 9, 9], ignore=1), dict(bbox=[0, 5, 40, 0.5])]
    path = write_coco(tmp_path, [dict(entry, category_id=1) for entry in entries], [(1, 'pole')])
    sample = build_dataset(path, ('pole',))[0]['data_samples']
    assert (len(sample.ignored_instances), len(sample.gt_instances)) == (1, 1)


def test_unusable_file_raises_an_error_that_names_it(tmp_path):
    path = write_coco(tmp_path, [dict(category_id=1, bbox=[0, 0, 9, 9])], [(1, 'pole')])
    with pytest.raises(AnnotationError, match=r"a\.json lacks the classes \['nest'\]"):
        build_dataset(path, ('pole', 'nest'))
    with pytest.raises(AnnotationError, match=r'a\.json: a\.jpg: .* has no segmentation'):
        build_dataset(path, ('pole',), with_mask=True)
    write_coco(tmp_path, [dict(category_id=2, bbox=[0, 0, 9, 9])], [(1, 'pole')])
    with pytest.raises(AnnotationError, match=r'a\.json: .*category_id 2'):
        build_dataset(path, ('pole',))
    path.write_text(json.dumps({'shapes': []}))
    with pytest.raises(AnnotationError, match=r'a\.json is not a COCO file'):
        build_dataset(path, ('pole',))


def test_numbers_saved_as_strings_read_as_numbers(data_root, tmp_path):
    clean_path, saved_path = data_root / 'insulators/val.json', tmp_path / 'a.json'
    coco = json.loads(clean_path.read_bytes(), parse_int=str)
    coco['categories'][0]['name'] = ' Broken'
    coco['annotations'][1]['area'] = 0
    saved_path.write_text(json.dumps(coco), 'utf-16')
    actual, expected = (read_coco_by_name(path, ['broken']) for path in (saved_path, clean_path))
    assert actual['annotations'] == expected['annotations'] != []
