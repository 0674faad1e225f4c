import io
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import skimage.data
from PIL import Image

from plinspect_mm.errors import BadImageError
from plinspect_mm.utils.jpeg import decode_jpeg

IMAGE = Image.fromarray(skimage.data.coffee()[50:250, 150:450])
EOI, SOS, DQT, RST3 = b'\xff\xd9', b'\xff\xda', b'\xff\xdb', b'\xff\xd3'


def encode(image=IMAGE, image_format='JPEG', **options):
    buffer = io.BytesIO()
    image.save(buffer, image_format, quality=90, **options)
    return buffer.getvalue()


def decode_with_opencv(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)


def overwrite(data, offset, replacement):
    return data[:offset] + replacement + data[offset + len(replacement) :]


ENCODINGS = {
    'baseline': encode(),
    'optimized': encode(optimize=True),
    'restart markers': encode(restart_marker_rows=1),
    'progressive': encode(progressive=True),
}
HARMLESS_DEFECTS = {
    'none': lambda data: data,
    'trailing bytes': lambda data: data + np.random.default_rng(0).bytes(5000),
    'no end marker': lambda data: data[:-2],
    'zeros before end marker': lambda data: data[:-2] + bytes(300) + EOI,
    'text before end marker': lambda data: data[:-2] + b'written by a scanner, model 920' + EOI,
    'few bytes before end marker': lambda data: data[:-2] + b'\x91\xa2\xb3\xc4\xd5\xe6\xf7' + EOI,
    'zeros before restart marker': lambda data: data.replace(RST3, bytes(100) + RST3),
    'bytes between segments': lambda data: data.replace(DQT, b'\x81\x92\xa3' * 9 + DQT, 1),
    'unknown JFIF version': lambda data: data.replace(b'JFIF\0\1', b'JFIF\0\3', 1),
}
DAMAGE = {
    'truncated': lambda data: data[: len(data) // 2],
    'truncated with end marker': lambda data: data[: len(data) // 2] + EOI,
    'zero-filled tail': lambda data: data[:-5000] + bytes(4998) + EOI,
    'zeroed block': lambda data: overwrite(data, 8000, bytes(4096)),
    'erased flash block': lambda data: overwrite(data, 8000, b'\xff' * 512),
    'foreign block': lambda data: overwrite(data, 8000, np.random.default_rng(0).bytes(2048)),
    'deleted block': lambda data: data[:8000] + data[10000:],
    'repeated block': lambda data: data[:10000] + data[8000:],
}


@pytest.mark.parametrize('encoding', ENCODINGS)
@pytest.mark.parametrize('defect', HARMLESS_DEFECTS)
def test_harmless_defect_gives_pixels_of_intact_file(encoding, defect):
    data = ENCODINGS[encoding]
    actual = decode_jpeg(HARMLESS_DEFECTS[defect](data))
    np.testing.assert_array_equal(actual, decode_with_opencv(data))


@pytest.mark.parametrize('encoding', ENCODINGS)
@pytest.mark.parametrize('damage', DAMAGE)
@pytest.mark.parametrize('defect', ['none', 'bytes between segments', 'unknown JFIF version'])
def test_lost_data_raises_even_after_harmless_warning(encoding, damage, defect):
    with pytest.raises(BadImageError, match='damaged'):
        decode_jpeg(HARMLESS_DEFECTS[defect](DAMAGE[damage](ENCODINGS[encoding])))


def test_zeroed_block_raises_at_any_offset():
    data = ENCODINGS['baseline']
    for offset in range(1000, len(data) - 1000, 200):
        with pytest.raises(BadImageError):
            decode_jpeg(overwrite(data, offset, bytes(128)))


def test_progressive_file_truncated_between_scans_raises():
    data = ENCODINGS['progressive']
    with pytest.raises(BadImageError):
        decode_jpeg(data[: data.rindex(SOS)])


def test_zeroed_scan_parameters_are_harmless():
    data = ENCODINGS['baseline']
    actual = decode_jpeg(overwrite(data, data.index(SOS) + 11, bytes(3)))
    np.testing.assert_array_equal(actual, decode_with_opencv(data))


@pytest.mark.parametrize(
    'data',
    [
        encode(IMAGE.convert('L')),
        encode(IMAGE.convert('CMYK')),
        encode(keep_rgb=True),
        encode(IMAGE.resize((1, 1))),
        encode(IMAGE, 'MPO', save_all=True, append_images=[IMAGE.resize((30, 20))]),
        encode(IMAGE.crop((0, -400, 300, 600)), optimize=True),  # encodes to long runs of zeros
    ],
    ids=['gray', 'CMYK', 'RGB', 'one pixel', 'MPO', 'letterbox'],
)
def test_intact_variants_match_opencv(data):
    np.testing.assert_array_equal(decode_jpeg(data), decode_with_opencv(data))


def test_concurrent_decoding_reports_only_damaged_files():
    def is_damaged(data):
        try:
            decode_jpeg(data)
        except BadImageError:
            return True
        return False

    files = [ENCODINGS['baseline'], DAMAGE['deleted block'](ENCODINGS['baseline'])] * 40
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(is_damaged, files)) == [False, True] * 40
