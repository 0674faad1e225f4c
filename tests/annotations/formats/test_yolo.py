import pytest

from plinspect_mm.errors import UsageError

BOX = [20, 10, 60, 40]
ROW = '0 0.25 0.3 0.3 0.4'
POLYGON_ROW = '0 0.1 0.1 0.4 0.1 0.4 0.5 0.1 0.5'


def write_yolo(workspace, stems, row=ROW, template='{kind}/{stem}'):
    for stem in stems:
        workspace.write_images(template.format(kind='images', stem=stem) + '.jpg')
        workspace.write(template.format(kind='labels', stem=stem) + '.txt', row)


def get_splits(result):
    return {image.path.stem: image.split for image in result.photos}


@pytest.mark.parametrize(
    ('row', 'has_extra_columns'),
    [
        (ROW + '\r\n\r\n', False),
        (POLYGON_ROW, False),
        ('0 0.1 0.1 0.4 0.1 0.4 0.5', False),
        (ROW + ' 0.91', True),
        (ROW + ' 37', True),
        (ROW + ' .91 1', True),
        (ROW + ' .91 12', True),
        (ROW + ' 12 .91', True),
        (POLYGON_ROW + ' 0.91', True),
        (POLYGON_ROW + ' 0.91 3', True),
        (POLYGON_ROW + ' 0.91 1', True),
        (ROW + ' 0.2 0.2 2 0 0 0', True),
    ],
)
def test_rows_with_extra_columns_give_the_same_box(workspace, row, has_extra_columns):
    write_yolo(workspace, 'ab', row)
    workspace.write('classes.txt', 'pole')
    result = workspace.convert()
    assert list(workspace.read_boxes().values()) == [[('pole', BOX)]] * 2
    assert ('labels/a.txt: ignored the columns' in str(result)) == has_extra_columns


def test_polygon_that_ends_on_the_border_keeps_its_last_point(workspace):
    write_yolo(workspace, 'ab', '0 0.1 0 0.2 0 0.2 1 0.05 1')
    workspace.convert()
    assert workspace.read_boxes()['images/a.jpg'] == [('class_0', [10, 0, 30, 100])]


@pytest.mark.parametrize(
    'content',
    [
        '0 0,5 0,5 0,2 0,2',
        '0 50 30 60 40',
        '7' + ROW[1:],
        '0.5' + ROW[1:],
        '0 .5',
        '0 .5 .5 0 0',
        ROW.encode('utf-16'),
    ],
)
def test_unreadable_rows_never_make_a_negative(workspace, content):
    write_yolo(workspace, 'ab')
    write_yolo(workspace, 'c', content)
    workspace.write('classes.txt', 'pole')
    assert 'labels/c.txt' in str(workspace.convert())
    assert set(workspace.read_boxes()) == {'images/a.jpg', 'images/b.jpg'}


def test_only_an_image_without_any_annotation_file_is_a_negative(workspace):
    write_yolo(workspace, 'abc')
    workspace.write_images('images/c.png', 'images/negative.jpg', 'images/other.jpg')
    workspace.write('images/other.xml', '<annotation/>')
    workspace.write('notes.txt', 'Flown in 2024')
    assert workspace.convert(label_format='yolo').failed == 1  # c.txt matches two images
    boxes = workspace.read_boxes()
    assert [name for name in boxes if not boxes[name]] == ['images/negative.jpg']


@pytest.mark.parametrize('names', ['[no, 杆塔]', '{1: no, 0: no}'])
def test_roboflow_layout_and_names_that_look_like_booleans(workspace, names):
    write_yolo(workspace, 'a', template='train/{kind}/{stem}')
    write_yolo(workspace, 'a', template='valid/{kind}/{stem}')
    workspace.write('data.yaml', f'train: ../train/images\nval: ../valid/images\nnames: {names}')
    workspace.convert()
    assert workspace.read_boxes('val') == {'valid/images/a.jpg': [('no', BOX)]}


@pytest.mark.parametrize('source', ['', 'cfg', 'cfg/data.yaml'])
@pytest.mark.parametrize('declared_root', ['../set', '{root}/set', 'set'])
def test_path_key_and_list_files_are_resolved(workspace, source, declared_root):
    write_yolo(workspace, 'abc', template='set/{kind}/all/{stem}')
    workspace.write('set/first.txt', './images/all/a.jpg\n')
    workspace.write('set/lists/second.txt', '/content/old/images/all/b.jpg\n')
    workspace.write('set/third.txt', 'images\\all\\c.jpg\n')
    path = declared_root.format(root=workspace.root)
    text = f'path: {path}\ntrain: [first.txt, lists/second.txt]\nval: third.txt\nnames: [pole]'
    workspace.write('cfg/data.yaml', text)
    result = workspace.convert(source)
    assert get_splits(result) == dict(a='train', b='train', c='val')
    assert list(workspace.read_boxes().values()) == [[('pole', BOX)]] * 3


def test_named_dataset_file_excludes_unlisted_images_and_reports_missing_ones(workspace):
    write_yolo(workspace, 'abc')
    workspace.write('train.txt', './images/a.jpg\n./images/b.jpg\n./images/lost.jpg')
    workspace.write(
        'mine.yaml', 'path: /content/gone\ntrain: train.txt\nval: train.txt\nnames: [pole]'
    )
    result = workspace.convert('mine.yaml')
    assert (set(get_splits(result)), set(get_splits(result).values())) == (
        {'a', 'b'},
        {'train', 'val'},
    )
    assert 'train.txt: skipped ./images/lost.jpg' in str(result)
    assert 'images: skipped an image that mine.yaml does not list' in str(result)


def test_dataset_file_without_names_still_gives_the_split(workspace):
    write_yolo(workspace, 'abc')
    workspace.write('classes.txt', 'bird\N{NO-BREAK SPACE}nest')
    workspace.write('data.yaml', 'train: images\nval: [images/a.jpg, images/b.jpg]')
    result = workspace.convert()
    assert get_splits(result) == dict(a='val', b='val', c='train')
    assert result.model.classes == ['bird nest']


def test_image_whose_labels_are_outside_the_named_directory_is_not_a_negative(workspace):
    write_yolo(workspace, 'ab')
    write_yolo(workspace, 'c', template='test/{kind}/{stem}')
    assert set(get_splits(workspace.convert('labels'))) == {'a', 'b'}


def test_darknet_list_files_give_the_split(workspace):
    write_yolo(workspace, 'abc', template='obj/{stem}')
    workspace.write('obj.names', 'pole')
    workspace.write('train.txt', 'data/obj/a.jpg')
    workspace.write('valid.txt', 'data/obj/b.jpg\ndata/obj/c.jpg')
    result = workspace.convert()
    assert (get_splits(result), result.failed) == (dict(a='train', b='val', c='val'), 0)


@pytest.mark.parametrize(
    ('source', 'expected'), [('', 'pole'), ('data.yaml', 'pole'), ('coco8.yaml', 'person')]
)
def test_class_names_come_from_the_named_or_the_matching_file(workspace, source, expected):
    write_yolo(workspace, 'ab')
    workspace.write('data.yaml', 'names: [pole]\ntrain: images')
    workspace.write('coco8.yaml', 'names: [person]')
    assert workspace.convert(source).model.classes == [expected]


def test_each_directory_uses_its_nearest_class_list(workspace):
    for directory, names in dict(north='pole\nnest', south='nest\n\npole\n').items():
        write_yolo(workspace, 'a', '1' + ROW[1:], directory + '/{kind}/{stem}')
        workspace.write(f'{directory}/labels/classes.txt', names)
    workspace.convert()
    expected = {'north/images/a.jpg': [('nest', BOX)], 'south/images/a.jpg': [('pole', BOX)]}
    assert workspace.read_boxes() == expected


def test_subdirectory_uses_the_dataset_file_above_it(workspace):
    write_yolo(workspace, 'ab', template='train/{kind}/{stem}')
    workspace.write('data.yaml', 'names: [pole]\ntrain: train/images')
    assert workspace.convert('train').model.classes == ['pole']


@pytest.mark.parametrize(
    ('files', 'message'),
    [
        ({'classes.txt': '绝缘子'.encode('gbk')}, r'classes\.txt: .*UTF-8$'),
        ({'data.yaml': 'names: [绝缘子]'.encode('gbk')}, r'data\.yaml: .*UTF-8$'),
        ({'data.yaml': 'names: [pole'}, r'data\.yaml: .*expected'),
        ({'data.yaml': 'names: pole'}, r'data\.yaml: names must be a list'),
        ({'x.yaml': 'names: [pole]', 'y.yaml': 'names: [nest]'}, 'different class names'),
    ],
)
def test_unusable_class_list_gets_one_line(workspace, files, message):
    write_yolo(workspace, 'ab')
    for name, content in files.items():
        workspace.write(name, content)
    with pytest.raises(UsageError, match=message) as raised:
        workspace.convert()
    assert '\n' not in str(raised.value)
