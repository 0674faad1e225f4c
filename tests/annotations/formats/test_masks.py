import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from plinspect_mm.annotations.mask_io import read_mask

LEFT_BOX, RIGHT_BOX = (pytest.approx([x, 10, 60, 40], abs=0.3) for x in (20, 120))
LABEL_MAP = (
    '# label:color_rgb:parts:actions\nbackground:0,0,0::\nnest:250,50,83::\ntower:0,0,255::\n'
)
COLORS = np.uint8([[0, 0, 0], [250, 50, 83], [0, 0, 255]])
IDS = np.zeros((100, 200), np.uint8)
IDS[10:50, 20:80], IDS[10:50, 120:180] = 1, 2


def convert_masks(workspace, *masks):
    for stem, mask in zip('ab', masks * 2, strict=False):
        workspace.write_images(f'JPEGImages/{stem}.jpg')
        workspace.write(f'SegmentationClass/{stem}.png', mask)
    return workspace.convert()


def add_palette(indices, colors):
    image = Image.fromarray(indices)
    image.putpalette(
        np.pad(colors, [(0, 256 - len(colors)), (0, 0)], constant_values=224).tobytes()
    )
    return image


def rasterize(entries):
    polygons = [polygon for entry in entries for polygon in entry['segmentation']]
    return coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(polygons, 100, 200))) > 0


def draw_soft_wire(supersampling, width=3):
    large = np.zeros((100 * supersampling, 200 * supersampling), np.uint8)
    cv2.line(large, (0, 10 * supersampling), large.shape[::-1], 255, width * supersampling)
    return cv2.resize(large, (200, 100), interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize(
    ('mask', 'list_name', 'text'),
    [
        (IDS, 'classes.txt', 'ground\nnest\ntower'),
        (IDS, 'classes.txt', 'nest\ntower'),
        (np.where(np.arange(200) < 3, np.uint8(255), IDS), 'classes.txt', 'ground\nnest\ntower'),
        (COLORS[IDS], 'labelmap.txt', LABEL_MAP),
        (IDS, 'labelmap.txt', LABEL_MAP),
        (add_palette(np.uint8([0, 2, 1])[IDS], COLORS[[0, 2, 1]]), 'labelmap.txt', LABEL_MAP),
        (
            add_palette(np.where(np.arange(200) < 3, np.uint8(255), IDS), COLORS),
            'labelmap.txt',
            LABEL_MAP,
        ),
    ],
    ids=['ids', 'no-background-line', 'void', 'colors', 'map-order', 'palette', 'palette-void'],
)
def test_class_list_names_the_values(workspace, mask, list_name, text):
    workspace.write(list_name, text)
    assert not convert_masks(workspace, mask).failed
    assert sorted(workspace.read_boxes()['JPEGImages/a.jpg']) == [
        ('nest', LEFT_BOX),
        ('tower', RIGHT_BOX),
    ]


def test_single_color_takes_its_name_from_the_label_map(workspace):
    workspace.write('labelmap.txt', LABEL_MAP)
    workspace.write('Annotations/a.xml', '<annotation/>')  # as in CVAT's Pascal VOC export
    assert convert_masks(workspace, COLORS[IDS * (IDS == 2)]).model.classes == ['tower']


def test_separate_gray_levels_are_classes(workspace):
    result = convert_masks(workspace, np.uint8([0, 128, 255])[IDS])
    assert result.model.classes == ['class_128', 'class_255']


@pytest.mark.parametrize(
    'mask',
    [
        draw_soft_wire(2),
        draw_soft_wire(2, width=1),
        draw_soft_wire(8),
        draw_soft_wire(2)[..., None] * np.uint8([1, 0, 0]),
        draw_soft_wire(2)[..., None] * np.uint8([0, 0, 0, 1]),
    ],
    ids=['few-levels', 'thin', 'many-levels', 'red', 'transparent'],
)
def test_anti_aliased_mask_is_the_wire_that_fit_reads(workspace, mask):
    assert convert_masks(workspace, mask).model.classes == ['cable']
    expected = read_mask(workspace.root / 'SegmentationClass/a.png') > 0.5
    actual = rasterize(workspace.read_annotations()['JPEGImages/a.jpg'])
    assert (actual != expected).sum() < 0.05 * expected.sum()


@pytest.mark.parametrize(
    ('mask', 'message'),
    [
        (cv2.blur(COLORS[IDS], (3, 3)), 'several classes and soft edges'),
        (cv2.blur(np.uint8([0, 150, 255])[IDS], (3, 3)), 'several classes and soft edges'),
        (np.uint8([255, 0, 255])[IDS], 'bright wires on black'),
    ],
    ids=['soft-colors', 'soft-levels', 'inverted'],
)
def test_ambiguous_mask_is_reported_and_left_out(workspace, mask, message):
    workspace.write_images('JPEGImages/c.jpg')
    workspace.write('SegmentationClass/c.png', mask)
    result = convert_masks(workspace, np.uint8([0, 255, 0])[IDS])
    assert (result.failed, len(result.photos)) == (1, 2)
    assert message in str(result)


def test_background_between_crossing_wires_stays_background(workspace):
    mask = np.zeros((100, 200), np.uint8)
    mask[[20, 21, 22, 70]] = mask[:, [50, 51, 150]] = 255
    assert convert_masks(workspace, mask).model.config == 'power_line/wire-net-v2.py'
    (entry,) = workspace.read_annotations()['JPEGImages/a.jpg']
    assert (rasterize([entry]) != (mask > 0)).sum() < 0.05 * (mask > 0).sum()
