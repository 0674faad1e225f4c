import pytest

BOX = [20, 10, 60, 40]
CORNERS = '<bndbox><xmin>21</xmin><ymin>11.0</ymin><xmax>80</xmax><ymax>50</ymax></bndbox>'


def format_object(content=CORNERS, name='杆塔'):
    return f'<object><name>{name}</name>{content}</object>'


def write_voc(workspace, stem, objects, encoding='utf-8'):
    workspace.write_images(f'JPEGImages/{stem}.jpg')
    declaration = f'<?xml version="1.0" encoding="{encoding}"?>'
    text = f'{declaration}<annotation><filename>{stem}</filename>{objects}</annotation>'
    workspace.write(f'Annotations/{stem}.xml', text.encode(encoding))


def convert_objects(workspace, objects, encoding='utf-8'):
    for stem in 'ab':
        write_voc(workspace, stem, objects, encoding)
    return workspace.convert(), workspace.read_annotations()['JPEGImages/a.jpg']


@pytest.mark.parametrize('encoding', ['utf-8', 'utf-16', 'GBK', 'Shift_JIS'])
def test_pixels_count_from_one_in_the_declared_encoding(workspace, encoding):
    _, (entry,) = convert_objects(workspace, format_object(), encoding)
    assert (entry['name'], entry['bbox']) == ('杆塔', BOX)


def test_box_of_one_pixel_has_an_area(workspace):
    corners = '<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>1</xmax><ymax>1</ymax></bndbox>'
    assert convert_objects(workspace, format_object(corners))[1][0]['bbox'] == [0, 0, 1, 1]


def test_difficult_object_is_an_ignored_region(workspace):
    objects = ''.join(format_object(f'<difficult>{flag}</difficult>{CORNERS}') for flag in (0, 1))
    result, entries = convert_objects(workspace, objects)
    assert [entry['iscrowd'] for entry in entries] == [0, 1]
    assert 'is an ignored region (Annotations/a.xml)' in str(result)


def test_nested_objects_are_read_and_parts_are_reported(workspace):
    inner = '<bndbox><xmin>31</xmin><ymin>21</ymin><xmax>40</xmax><ymax>30</ymax></bndbox>'
    content = f'<part><name>cap</name>{inner}</part>{format_object(inner, "nest")}{CORNERS}'
    result, entries = convert_objects(workspace, format_object(content))
    assert [(x['name'], x['bbox']) for x in entries] == [('杆塔', BOX), ('nest', [30, 20, 10, 10])]
    assert 'Annotations/a.xml: ignored a <part>' in str(result)


@pytest.mark.parametrize(
    'content',
    [
        CORNERS
        + '<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>',
        '<robndbox><cx>50</cx><cy>30</cy><w>60</w><h>40</h><angle>1.5707963</angle></robndbox>',
    ],
    ids=['cvat', 'rolabelimg'],
)
def test_rotated_box_becomes_its_bounding_box(workspace, content):
    assert convert_objects(workspace, format_object(content))[1][0]['bbox'] == [30, 0, 40, 60]


@pytest.mark.parametrize(
    'content',
    [
        f'<annotation>{format_object()}</annotation>'.encode('gbk'),
        b'<?xml version="1.0" encoding="unknown"?><annotation/>',
        f'<annotation>{format_object("")}</annotation>'.encode(),
        f'<annotation><item>{CORNERS}</item></annotation>'.encode(),
    ],
    ids=['undeclared-gbk', 'unknown-encoding', 'no-box', 'other-dialect'],
)
def test_unreadable_file_is_reported_and_never_a_negative(workspace, content):
    workspace.write_images('JPEGImages/c.jpg')
    workspace.write('Annotations/c.xml', content)
    result, _ = convert_objects(workspace, format_object())
    assert (result.failed, len(result.photos)) == (1, 2)
    assert 'Annotations/c.xml: skipped' in str(result)


@pytest.mark.parametrize('source', ['', 'Annotations'])
def test_image_sets_give_the_split(workspace, source):
    for stem in 'abcd':
        write_voc(workspace, stem, format_object())
    lists = {
        'train': 'a',
        'Validation': 'b\r\nc.jpg',
        'test': 'd',
        'trainval': 'a\nb\nc',
        'pole_val': 'a -1',
    }
    for name, text in lists.items():
        workspace.write(f'ImageSets/Main/{name}.txt', text)
    assert [x.split for x in workspace.convert(source).photos] == ['train', 'val', 'val', 'test']
