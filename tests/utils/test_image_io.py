import io
import struct
import zlib

import cv2
import numpy as np
import pytest
import skimage.data
import tifffile
from PIL import Image, ImageOps
from PIL.ExifTags import Base

from plinspect_mm.errors import BadImageError
from plinspect_mm.utils.image_header import read_orientation, read_upright_size
from plinspect_mm.utils.image_io import read_image, requires_reencoding

RGB = np.ascontiguousarray(skimage.data.coffee()[100:220, 200:360])
BGR = RGB[..., ::-1]


def encode(image_format, **options):
    buffer = io.BytesIO()
    Image.fromarray(RGB).save(buffer, image_format, **options)
    return buffer.getvalue()


def make_png_chunk(chunk_type, data):
    body = chunk_type + data
    return struct.pack('>I', len(data)) + body + struct.pack('>I', zlib.crc32(body))


def write_with_orientation(path, orientation, source):
    exif = Image.Exif()
    exif[Base.Orientation] = orientation
    xmp = f'<x:xmpmeta><rdf:Description tiff:Orientation="{orientation}"/></x:xmpmeta>'.encode()
    if path.suffix == '.png':  # after the pixel data, where Pillow's header parser stops
        chunk = make_png_chunk(b'iTXt', b'XML:com.adobe.xmp' + bytes(5) + xmp)
        if source == 'exif':
            chunk = make_png_chunk(b'eXIf', exif.tobytes()[6:])
        data = encode('PNG')
        path.write_bytes(data[:-12] + chunk + data[-12:])
    elif path.suffix == '.tif':
        tag = (274, 'H', 1, orientation) if source == 'exif' else (700, 'B', len(xmp), xmp)
        tifffile.imwrite(path, RGB, tile=(32, 32), extratags=[tag])
    else:
        Image.fromarray(RGB).save(path, **({'exif': exif} if source == 'exif' else {'xmp': xmp}))


@pytest.mark.parametrize('source', ['exif', 'xmp'])
@pytest.mark.parametrize('suffix', ['.jpg', '.png', '.tif', '.webp'])
def test_orientation_applies_to_pixels_and_size(tmp_path, suffix, source):
    path = tmp_path / f'image{suffix}'
    write_with_orientation(path, 1, source)
    stored = Image.fromarray(cv2.imread(path))
    for orientation in range(1, 9):
        write_with_orientation(path, orientation, source)
        stored.getexif()[Base.Orientation] = orientation
        expected = ImageOps.exif_transpose(stored)
        np.testing.assert_array_equal(read_image(path), expected)
        assert read_upright_size(path) == expected.size
        assert read_orientation(path) == orientation
        assert requires_reencoding(path) == (orientation != 1)


def test_exif_orientation_overrides_xmp(tmp_path):
    exif = Image.Exif()
    exif[Base.Orientation] = 1
    path = tmp_path / 'image.jpg'
    path.write_bytes(encode('JPEG', exif=exif, xmp=b'<tiff:Orientation>6</tiff:Orientation>'))
    assert read_image(path).shape == RGB.shape


def test_malformed_exif_does_not_prevent_decoding(tmp_path):
    path = tmp_path / 'image.png'
    data = encode('PNG')
    path.write_bytes(data[:-12] + make_png_chunk(b'eXIf', b'not a TIFF header') + data[-12:])
    np.testing.assert_array_equal(read_image(path), BGR)


@pytest.mark.parametrize('suffix', ['.png', '.tif'])
@pytest.mark.parametrize('bit_depth', [8, 10, 12, 14, 16])
def test_sensor_data_in_16_bit_file_equals_8_bit_image(tmp_path, bit_depth, suffix):
    path = tmp_path / f'image{suffix}'
    cv2.imwrite(path, np.rint(BGR / 255 * (2**bit_depth - 1)).astype(np.uint16))
    np.testing.assert_array_equal(read_image(path), BGR)
    assert requires_reencoding(path)


def test_saturated_pixel_does_not_change_inferred_bit_depth(tmp_path):
    pixels, expected = BGR.astype(np.uint16) * 16, BGR.copy()
    pixels[0, 0], expected[0, 0] = 65535, 255
    cv2.imwrite(path := tmp_path / 'image.png', pixels)
    np.testing.assert_array_equal(read_image(path), expected)


@pytest.mark.parametrize('factor', [256, 257])
def test_dark_image_converted_from_8_bits_stays_dark(tmp_path, factor):
    cv2.imwrite(path := tmp_path / 'image.png', (BGR // 8).astype(np.uint16) * factor)
    np.testing.assert_array_equal(read_image(path), BGR // 8)


@pytest.mark.parametrize('white_level', [1, 255, 4095, 65535])
@pytest.mark.parametrize('is_gray', [False, True])
def test_float_tiff_equals_8_bit_image(tmp_path, white_level, is_gray):
    expected = RGB[..., :1].repeat(3, 2) if is_gray else RGB.copy()
    pixels = (expected / 255 * white_level).astype(np.float32)
    pixels[0, :3] = np.array([[np.nan], [-9999], [3 * white_level]])
    expected[0, :3] = [[0], [0], [255]]
    pixels, photometric = (pixels[..., 0], 'minisblack') if is_gray else (pixels, 'rgb')
    tifffile.imwrite(path := tmp_path / 'image.tif', pixels, photometric=photometric)
    np.testing.assert_array_equal(read_image(path), expected[..., ::-1])
    assert read_upright_size(path) == (160, 120)
    assert requires_reencoding(path)


@pytest.mark.parametrize(
    ('pixels', 'options'),
    [
        (RGB.transpose(2, 0, 1), {'photometric': 'rgb', 'planarconfig': 'separate'}),
        (RGB, {'photometric': 'minisblack', 'planarconfig': 'contig'}),
        (RGB, {'bigtiff': True, 'byteorder': '>', 'compression': 'lzw', 'predictor': True}),
        (np.dstack([RGB, np.full(RGB.shape[:2], 4095)]), {}),
    ],
)
def test_tiff_layouts_give_same_pixels(tmp_path, pixels, options):
    tifffile.imwrite(path := tmp_path / 'image.tif', pixels.astype(np.uint16) * 16, **options)
    np.testing.assert_array_equal(read_image(path), BGR)


def test_palette_tiff_is_converted_and_rotated(tmp_path):
    image = Image.fromarray(RGB).quantize()
    image.save(path := tmp_path / 'image.tif', tiffinfo={Base.Orientation: 6})
    np.testing.assert_array_equal(read_image(path), np.rot90(image.convert('RGB'), -1)[..., ::-1])


@pytest.mark.parametrize('image_format', ['PNG', 'WEBP', 'TIFF', 'BMP'])
def test_truncation_raises_but_trailing_bytes_do_not(tmp_path, image_format):
    data, path = encode(image_format, lossless=True), tmp_path / 'image'
    path.write_bytes(data + b'trailer')
    np.testing.assert_array_equal(read_image(path), BGR)
    assert not requires_reencoding(path)
    path.write_bytes(data[: len(data) * 9 // 10])
    with pytest.raises(BadImageError):
        read_image(path)


@pytest.mark.parametrize(
    ('image_format', 'compression'),
    [('PNG', None), ('TIFF', 'tiff_lzw'), ('TIFF', 'tiff_adobe_deflate')],
)
def test_overwritten_compressed_data_raises(tmp_path, image_format, compression):
    data = bytearray(encode(image_format, compression=compression))
    data[10000:11000] = bytes(1000)
    (path := tmp_path / 'image').write_bytes(data)
    with pytest.raises(BadImageError, match='damaged'):
        read_image(path)


def test_jpeg_without_end_marker_requires_reencoding(tmp_path):
    (path := tmp_path / 'image.jpg').write_bytes(encode('JPEG')[:-2])
    assert requires_reencoding(path)
    path.write_bytes(encode('JPEG') + b'trailer')
    assert not requires_reencoding(path)


@pytest.mark.parametrize(('preview_side', 'height'), [(15, 15), (16, 30), (60, 60), (61, 120)])
def test_preview_keeps_requested_side_length(tmp_path, preview_side, height):
    (path := tmp_path / 'image.jpg').write_bytes(encode('JPEG'))
    assert read_image(path, preview_side).shape == (height, height * 4 // 3, 3)
