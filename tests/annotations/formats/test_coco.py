import numpy as np
import pytest
from pycocotools import mask as coco_mask

BOX = [20, 10, 60, 40]
POLYGON = [20, 10, 80, 10, 80, 50, 20, 50]
_MASK = np.asfortranarray(np.pad(np.ones((40, 60), np.uint8), [(10, 50), (20, 120)]))
RLE = dict(size=[100, 200], counts=coco_mask.encode(_MASK)['counts'].decode())
UNCOMPRESSED_RLE = dict(size=[100, 200], counts=[2010, *[40, 60] * 59, 40, 12050])


def write_coco(workspace, annotations, images=None, categories=None, name='labels.json'):
    images = images or [(1, 'a.jpg'), (2, 'b.jpg')]
    workspace.write_images(*(file_name for _, file_name in images))
    document = dict(
        images=[dict(id=key, file_name=file_name) for key, file_name in images],
        categories=[dict(id=key, name=name) for key, name in categories or [(9, 'pole')]],
        annotations=[dict(id=1, image_id=1, category_id=9, bbox=BOX) | x for x in annotations],
    )
    workspace.write(name, document)


@pytest.mark.parametrize(
    'fields',
    [
        *(dict(segmentation=empty) for empty in (None, [], [[]], {}, dict(counts=''), [[1, 2]])),
        dict(segmentation=[POLYGON], bbox=[]),
        dict(segmentation=POLYGON),
        dict(segmentation=RLE),
        dict(segmentation=UNCOMPRESSED_RLE, bbox=[0, 0, 0, 0]),
        dict(segmentation=dict(size=[100, 200], counts=[20000])),
        dict(image_id='1', category_id=9.0, bbox=list(map(str, BOX)), iscrowd='0'),
        dict(bbox=[30, 0, 40, 60], attributes=dict(rotation=270.0)),
    ],
    ids=str,
)
def test_spellings_of_an_annotation_give_the_same_box(workspace, fields):
    write_coco(workspace, [fields])
    assert not workspace.convert().failed
    assert workspace.read_boxes() == {'a.jpg': [('pole', pytest.approx(BOX, abs=0.3))], 'b.jpg': []}


def test_rotated_box_becomes_its_bounding_box(workspace):
    write_coco(workspace, [dict(bbox=[80, 30, 40, 40], attributes=dict(rotation=45))])
    assert 'labels.json: replaced a rotated box' in str(workspace.convert())
    half_side = 20 * 2**0.5
    expected = [100 - half_side, 50 - half_side, 2 * half_side, 2 * half_side]
    assert workspace.read_boxes()['a.jpg'] == [('pole', pytest.approx(expected, abs=0.01))]


def test_string_ids_and_repeated_annotation_ids_lose_nothing(workspace):
    annotations = [dict(image_id=key, category_id='p') for key in ('x', 'y', 'y')]
    write_coco(workspace, annotations, [('x', 'a.jpg'), ('y', 'b.jpg')], [('p', 'pole')])
    assert not workspace.convert().failed
    assert workspace.read_boxes() == {'a.jpg': [('pole', BOX)], 'b.jpg': [('pole', BOX)] * 2}


def test_images_that_share_an_id_are_left_out(workspace):
    images = [(1, 'a.jpg'), (2, 'b.jpg'), (3, 'c.jpg'), (3, 'd.jpg'), (3, 'c.jpg')]
    write_coco(workspace, [dict(image_id=key) for key in (1, 2, 3)], images)
    assert 'c.jpg and d.jpg share the id 3' in str(workspace.convert())
    assert set(workspace.read_boxes()) == {'a.jpg', 'b.jpg'}


def test_categories_that_share_an_id_are_not_guessed(workspace):
    images = [(1, 'a.jpg'), (2, 'b.jpg'), (3, 'c.jpg')]
    annotations = [{}, dict(image_id=2), dict(image_id=3, category_id=4)]
    write_coco(workspace, annotations, images, [(9, 'pole'), (4, 'nest'), (4, 'damper')])
    assert "'nest' and 'damper' share the id 4" in str(workspace.convert())
    assert set(workspace.read_boxes()) == {'a.jpg', 'b.jpg'}


def test_repeated_entries_of_one_file_are_merged(workspace):
    annotations = [dict(image_id=3), dict(image_id=4), dict(image_id=4, bbox=[0, 0, 9, 9])]
    write_coco(workspace, annotations, [(1, 'a.jpg'), (2, 'b.jpg'), (3, 'a.jpg'), (4, 'a.jpg')])
    workspace.convert()
    assert workspace.read_boxes()['a.jpg'] == [('pole', BOX), ('pole', [0, 0, 9, 9])]


@pytest.mark.parametrize(
    'fields',
    [
        dict(bbox=[1, 2, 3]),
        dict(bbox=None),
        dict(category_id=5),
        dict(image_id=77),
        dict(segmentation=[[1, 2, 3, 4, 5, 6, 7]]),
        dict(segmentation=dict(size=[100, 200], counts=[30000, 5])),
        dict(segmentation=dict(size=[10**6, 10**6], counts=[1, 1])),
    ],
    ids=str,
)
def test_image_with_an_unreadable_annotation_is_not_a_negative(workspace, fields):
    images = [(1, 'a.jpg'), (2, 'b.jpg'), (3, 'c.jpg')]
    write_coco(workspace, [{}, dict(image_id=2), dict(image_id=3) | fields], images)
    assert workspace.convert().failed == 1
    assert set(workspace.read_boxes()) == {'a.jpg', 'b.jpg'}


_THIN_POLYGON = [0, 70, 200, 70, 200, 72, 0, 72]


@pytest.mark.parametrize(
    ('class_name', 'first', 'second', 'expected_flag'),
    [
        ('pole', {}, dict(iscrowd=1, segmentation=RLE), 1),
        ('pole', {}, dict(iscrowd=1), 1),
        ('pole', {}, dict(ignore=1), 1),
        ('pole', {}, dict(iscrowd=1, segmentation=RLE, attributes=dict(occluded=False)), 0),
        ('pole', dict(iscrowd=1, segmentation=RLE), dict(iscrowd=1, segmentation=RLE), 0),
        ('cable', dict(segmentation=[POLYGON]), dict(iscrowd=1, segmentation=RLE), 0),
        ('导线', dict(segmentation=[_THIN_POLYGON]), dict(iscrowd=1, segmentation=RLE), 0),
    ],
    ids=['crowd', 'crowd-box', 'ignore', 'cvat', 'only-masks', 'wire-name', 'thin-class'],
)
def test_brush_masks_are_objects_and_crowds_are_ignored(
    workspace, class_name, first, second, expected_flag
):
    write_coco(workspace, [first, second | dict(image_id=2)], categories=[(9, class_name)])
    assert 'labels.json' in str(workspace.convert())
    assert workspace.read_annotations()['b.jpg'][0]['iscrowd'] == expected_flag


def test_empty_file_of_a_split_is_reported(workspace):
    write_coco(workspace, [{}], name='train.json')
    workspace.write('val.json', b'')
    assert 'val.json: skipped: not valid JSON' in str(workspace.convert())


def test_file_names_give_the_split_unless_one_file_is_named(workspace):
    write_coco(workspace, [{}], name='annotations/instances_val2017.json')
    write_coco(workspace, [{}], [(1, 'c.jpg')], name='annotations/instances_train2017.json')
    assert [image.split for image in workspace.convert().photos] == ['train', 'val', 'val']
    (workspace.root / 'images').mkdir()
    for name in ('a.jpg', 'b.jpg'):
        (workspace.root / name).rename(workspace.root / 'images' / name)
    result = workspace.convert('annotations/instances_val2017.json')
    assert {image.split for image in result.photos} == {'train', 'val'}


def test_each_file_finds_its_own_image_of_a_repeated_name(workspace):
    for index in range(2):
        workspace.write_images(f'part{index}/a.jpg')
        document = dict(
            images=[dict(id=0, file_name=r'C:\old\a.jpg')],
            categories=[dict(id=0, name='pole')],
            annotations=[dict(image_id=0, category_id=0, bbox=[index, 0, 9, 9])],
        )
        workspace.write(f'part{index}/_annotations.coco.json', document)
    workspace.convert()
    assert workspace.read_boxes() == {f'part{i}/a.jpg': [('pole', [i, 0, 9, 9])] for i in range(2)}
