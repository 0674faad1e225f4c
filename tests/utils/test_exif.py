from datetime import datetime

import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from plinspect_mm.utils.exif import read_camera_position, read_capture_time

UNDEFINED = IFDRational(0, 0)
GPS_TAGS = {
    'GPSLatitudeRef': 'S',
    'GPSLatitude': (27, 43, 30),
    'GPSLongitudeRef': 'E',
    'GPSLongitude': (85, 20, 42),
}
POSITION = {'latitude': -27.725, 'longitude': 85.345}
DJI_XMP = b'<a drone-dji:GpsLatitude="-27.725" drone-dji:GpsLongtitude="+85.345"/>'


@pytest.fixture
def read_position(tmp_path):
    """Return a function that saves an image with GPS tags, and reads its position and notices."""

    def save_and_read(gps_tags, xmp=b'', model='camera'):
        exif = Image.Exif()
        exif[Base.Model] = model
        exif[IFD.GPSInfo] = {
            GPS[key]: value for key, value in gps_tags.items() if value is not None
        }
        Image.new('RGB', (8, 8)).save(tmp_path / 'image.jpg', exif=exif, xmp=xmp)
        notices = []
        return read_camera_position(tmp_path / 'image.jpg', notices.append), notices

    return save_and_read


@pytest.mark.parametrize(
    'overrides',
    [
        {},
        {'GPSLatitude': (27, 43.5, UNDEFINED), 'GPSLongitude': (85.345, UNDEFINED, UNDEFINED)},
        {'GPSLatitude': 27.725},
        {'GPSLatitudeRef': 'south', 'GPSLongitudeRef': 'East'},
        {'GPSStatus': 'A', 'GPSAltitude': UNDEFINED},
    ],
)
def test_coordinate_formats_give_same_position(read_position, overrides):
    assert read_position(GPS_TAGS | overrides) == (POSITION, [])


@pytest.mark.parametrize(
    ('overrides', 'expected_reason'),
    [
        ({'GPSStatus': 'V'}, 'void'),
        ({'GPSLatitudeRef': None, 'GPSLongitudeRef': None}, 'GPSLatitudeRef'),
        ({'GPSLongitudeRef': ''}, 'GPSLongitudeRef'),
        ({'GPSLatitude': (0, 0, 0), 'GPSLongitude': (0, 0, 0)}, 'without a fix'),
        ({'GPSLatitude': (UNDEFINED,) * 3}, 'invalid'),
        ({'GPSLatitude': (91, 0, 0)}, 'latitude 91'),
        ({'GPSLongitude': None}, 'invalid'),
    ],
)
def test_unusable_gps_data_gives_notice(read_position, overrides, expected_reason):
    position, (notice,) = read_position(GPS_TAGS | overrides)
    assert position is None
    assert expected_reason in notice


def test_image_without_coordinates_gives_no_notice(read_position):
    assert read_position({'GPSVersionID': b'\2\3\0\0'}) == (None, [])


@pytest.mark.parametrize(('ref', 'expected'), [(None, 9), (0, 9), (1, -9), (2, 9), (3, -9)])
def test_altitude_ref_determines_sign(read_position, ref, expected):
    position, _ = read_position(GPS_TAGS | {'GPSAltitude': 9, 'GPSAltitudeRef': ref})
    assert position['altitude'] == expected


@pytest.mark.parametrize('gps_tags', [{}, GPS_TAGS | {'GPSLatitudeRef': None}])
@pytest.mark.parametrize(
    'xmp', [DJI_XMP, b"<a exif:GPSLatitude='27,43.5S'><exif:GPSLongitude>85,20,42E</"]
)
def test_xmp_replaces_missing_or_incomplete_exif(read_position, gps_tags, xmp):
    xmp += b'<a drone-dji:AbsoluteAltitude="-3.50"/>'
    assert read_position(gps_tags, xmp) == (POSITION | {'altitude': -3.5}, [])


def test_dji_void_status_is_ignored_only_for_mini_3_pro(read_position):
    xmp = DJI_XMP + b'<a drone-dji:GpsStatus="Invalid"/>'
    assert read_position({}, xmp)[0] is None
    assert read_position({}, xmp, model='FC3582')[0] == POSITION


@pytest.mark.parametrize(
    ('tags', 'expected'),
    [
        (
            {'DateTimeOriginal': '2024:05:06 07:08:09', 'SubsecTimeOriginal': '25'},
            datetime(2024, 5, 6, 7, 8, 9, 250000),
        ),
        ({'DateTimeDigitized': '2024-05-06T07:08:09'}, datetime(2024, 5, 6, 7, 8, 9)),
        ({'DateTimeOriginal': '0000:00:00 00:00:00'}, None),
        ({}, None),
    ],
)
def test_read_capture_time(tmp_path, tags, expected):
    exif = Image.Exif()
    exif[Base.DateTime] = '2025:01:01 00:00:00'
    exif[IFD.Exif] = {Base[name]: value for name, value in tags.items()}
    Image.new('RGB', (8, 8)).save(tmp_path / 'image.jpg', exif=exif)
    assert read_capture_time(tmp_path / 'image.jpg') == expected
