"""The HTML, CSV, GeoJSON and LabelMe files of an output directory."""

import csv
import json
import re

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

import plinspect_mm
from plinspect_mm.inference import FindingsIndex
from plinspect_mm.structures.findings import ImageFindings, list_predicted_findings
from plinspect_mm.visualization import encode_findings_csv, encode_positions_geojson, relink_labelme

MARKUP_NAME = '=1+1</script><img src=x onerror="document.title=1"> #%'


@pytest.fixture
def masks(tmp_path):
    (directory := tmp_path / 'in').mkdir()
    exif = Image.Exif()
    exif[IFD.GPSInfo] = {
        GPS.GPSLatitude: (33, 30, 36),
        GPS.GPSLatitudeRef: 'S',
        GPS.GPSLongitude: (70, 15, 0),
        GPS.GPSLongitudeRef: 'W',
        GPS.GPSAltitude: 12.5,
    }
    for name, row, options in (('a', 50, dict(exif=exif)), ('b', 130, {})):
        mask = np.zeros((200, 300), np.uint8)
        mask[row : row + 4] = 255
        Image.fromarray(mask).save(directory / f'{name}.png', **options)
    return directory


def build_record(index, label, score):
    fittings = [dict(box=[-1, 2, 3, 4], label=label, score=score)]
    return dict(image=f'{label}.jpg', source='s', overlay=f'{index}.jpg', fittings=fittings)


def test_csv_and_geojson_have_the_camera_position(masks, tmp_path):
    plinspect_mm.fit(masks, out := tmp_path / 'out')
    rows = list(csv.DictReader((out / 'findings.csv').read_text('utf-8-sig').splitlines()))
    assert [(row['image'], row['class'], row['camera_latitude']) for row in rows] == [
        ('a.png', 'cable', '-33.51'),
        ('b.png', 'cable', ''),
    ]
    (point,) = json.loads((out / 'camera-positions.geojson').read_bytes())['features']
    assert point['geometry']['coordinates'] == [-70.25, -33.51]
    assert point['properties']['camera_altitude'] == 12.5


def test_csv_escapes_formulas_but_not_negative_numbers():
    record = build_record(0, MARKUP_NAME, 0.5)
    image = ImageFindings(record=record, findings=list_predicted_findings(record))
    text = encode_findings_csv([image]).decode('utf-8-sig')
    (row,) = csv.DictReader(text.splitlines())
    assert (row['class'], row['image'], row['left']) == (
        f"'{MARKUP_NAME}",
        f"'{MARKUP_NAME}.jpg",
        '-1',
    )


def test_uninspected_kind_has_no_count_in_geojson(masks, tmp_path):
    plinspect_mm.fit(masks, out := tmp_path / 'out')
    (point,) = json.loads((out / 'camera-positions.geojson').read_bytes())['features']
    assert (point['properties']['lines'], point['properties']['fittings']) == (1, None)


def test_tables_have_the_capture_time_length_and_top_defect(masks, tmp_path):
    with Image.open(masks / 'a.png') as image:
        exif = image.getexif()
        exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = '2026:05:01 10:20:30'
        exif.get_ifd(IFD.GPSInfo)
        image.save(path := tmp_path / 'c.png', exif=exif)
    plinspect_mm.fit(path, out := tmp_path / 'out')
    (point,) = json.loads((out / 'findings.geojson').read_bytes())['features']
    expected = {'capture_time': '2026-05-01T10:20:30', 'class': 'cable', 'score': 1}
    expected |= {'review_state': 'unreviewed', 'length': 299, 'sag_fraction': 0}
    assert expected.items() <= point['properties'].items()

    index = FindingsIndex(out)
    (image,) = index.images.values()
    index.decide_finding(image.id, image.findings[0].id, label='broken')
    (point,) = json.loads(encode_positions_geojson(index.images.values()))['features']
    expected = {'defects': 1, 'class': 'broken', 'score': 1, 'review_state': 'accepted'}
    assert expected.items() <= point['properties'].items()


def test_void_gps_fix_is_reported(masks, tmp_path, capsys):
    with Image.open(masks / 'a.png') as image:
        exif = image.getexif()
        exif.get_ifd(IFD.GPSInfo)[GPS.GPSStatus] = 'V'
        image.save(path := tmp_path / 'void.png', exif=exif)
    (record,) = plinspect_mm.fit(path, tmp_path / 'out').records
    assert 'camera_position' not in record
    assert re.search('void.png: .*GPS', capsys.readouterr().err)


def test_relinking_changes_only_the_image_path():
    template = '{\r\n "shapes": [{"label": "鸟巢 \\"imagePath\\": \\"x\\""}],\r\n "imagePath": %s}'
    record = {'source': '../new/a.jpg', 'labelme': 'labelme/a.json'}
    relinked = relink_labelme((template % r'"..\\..\\old\\a.jpg"').encode(), record)
    assert relinked.decode() == template % '"../../new/a.jpg"'
