"""Decode JPEG data, and distinguish lost pixels from harmless violations of the standard.

libjpeg reports both as warnings, and only the first warning of a file. A file that causes one is
therefore rebuilt without its harmless defects, and decoded again.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import cv2
import numpy as np
import simplejpeg

from plinspect_mm.errors import BadImageError

_DHT, _SOI, _EOI, _SOS, _JFIF, _ADOBE = 0xC4, 0xD8, 0xD9, 0xDA, 0xE0, 0xEE
_SEQUENTIAL_FRAMES = (0xC0, 0xC1, 0xC9)
_FRAMES = (*_SEQUENTIAL_FRAMES, 0xC2, 0xC3, 0xCA)
_TABLES = (_DHT, 0xCC, 0xDB, 0xDD)
_MARKER = re.compile(rb'\xff[^\x00\xd0-\xd7\xff]')  # excludes byte stuffing and restart markers
_RESTART_MARKER = re.compile(rb'\xff([\xd0-\xd7])')
_EXTRANEOUS_BYTES = re.compile(r'(\d+) extraneous bytes before marker 0x(\w\w)')
_ZERO_BLOCK = bytes(64)
_READ_AHEAD_BYTES = 8  # libjpeg's count of extraneous bytes omits up to this many


def decode_jpeg(data: bytes, reduction: int = 1) -> np.ndarray:
    """Decode the primary image to the same pixels as OpenCV, ignoring its orientation.

    Args:
        data: The content of a JPEG or MPO file.
        reduction: Divide the width and height by 1, 2, 4 or 8, which is faster.

    Returns:
        (H, W, 3) uint8 BGR image.

    Raises:
        BadImageError: If compressed pixel data is missing or corrupt.
    """
    if _has_zeroed_block(data):
        raise BadImageError('the image data is damaged (part of it is overwritten with zeros)')
    with suppress(ValueError, KeyError):
        return _decode_strictly(data, reduction)
    repaired = _remove_harmless_defects(data)
    try:
        return _decode_strictly(repaired, reduction)
    except (ValueError, KeyError) as error:
        # TurboJPEG supports only the standard chroma subsampling factors and color transforms.
        is_unsupported = isinstance(error, KeyError) or re.search('subsampling|Adobe', str(error))
        if not (is_unsupported or _is_caused_by_padding(str(error), data)):
            raise BadImageError(f'the image data is truncated or damaged ({error})') from error
    return _decode_with_opencv(repaired, reduction)


def has_end_marker(data: bytes) -> bool:
    """Return whether the primary image ends with an EOI marker, which OpenCV requires."""
    return any(marker == _EOI for marker, _, _ in _split_segments(data))


def _decode_strictly(data: bytes, reduction: int) -> np.ndarray:
    """Raise `ValueError` on any libjpeg warning."""
    height, width, colorspace, _ = simplejpeg.decode_jpeg_header(data)
    min_height, min_width = math.ceil(height / reduction), math.ceil(width / reduction)
    if reduction == 1:
        min_height = min_width = 0  # no scaling, even if a smaller factor rounds to the same size
    image = simplejpeg.decode_jpeg(data, 'BGR', min_height=min_height, min_width=min_width)
    return _decode_with_opencv(data, reduction) if colorspace in ('CMYK', 'YCCK') else image


def _decode_with_opencv(data: bytes, reduction: int) -> np.ndarray:
    flag = getattr(cv2, f'IMREAD_REDUCED_COLOR_{reduction}') if reduction > 1 else cv2.IMREAD_COLOR
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flag | cv2.IMREAD_IGNORE_ORIENTATION)
    if image is None:
        raise BadImageError('the image data is truncated or damaged')
    return image


def _split_segments(data: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Yield (marker, payload, entropy-coded data) up to EOI, skipping bytes between segments."""
    offset = 0
    while match := _MARKER.search(data, offset):
        marker, offset = match[0][1], match.end()
        if marker == _EOI:
            yield marker, b'', b''
            return
        if marker == _SOI:
            continue
        payload_end = offset + int.from_bytes(data[offset : offset + 2])
        payload, offset = data[offset + 2 : payload_end], payload_end
        if marker == _SOS:
            offset = match.start() if (match := _MARKER.search(data, offset)) else len(data)
        yield marker, payload, data[payload_end:offset]


def _has_zeroed_block(data: bytes) -> bool:
    """Return whether a sequential scan contains a run of zero bytes that no encoder produces.

    Such a run often decodes without a warning. It is valid only if the all-zero Huffman code of the
    luma AC table is end-of-block, in which case it encodes a uniform area.
    """
    is_sequential, first_ac_symbol = False, b''
    for marker, payload, scan_data in _split_segments(data):
        is_sequential |= marker in _SEQUENTIAL_FRAMES
        while marker == _DHT and payload:  # table id, 16 counts of code lengths, symbols
            if payload[0] == 0x10:
                first_ac_symbol = payload[17:18]
            payload = payload[17 + sum(payload[1:17]) :]
        if is_sequential and any(first_ac_symbol) and _ZERO_BLOCK in scan_data:
            intervals = _RESTART_MARKER.split(scan_data)
            return any(_ZERO_BLOCK in part.rstrip(b'\0\xff') for part in intervals)  # not padding
    return False


def _remove_harmless_defects(data: bytes) -> bytes:
    """Rebuild a JPEG from the segments that determine its pixels, with normalized headers."""
    parts = [bytes([0xFF, _SOI])]
    is_sequential, missing_coefficient_count = False, 0
    for marker, payload, scan_data in _split_segments(data):
        if marker == _EOI:
            missing_coefficient_count = 0
            break
        if marker in _FRAMES:
            is_sequential = marker in _SEQUENTIAL_FRAMES
            missing_coefficient_count = 64 * int.from_bytes(payload[5:6])
        elif marker == _SOS and len(payload) > 3:
            if is_sequential:  # some phones write zeros for these fixed scan parameters
                payload = payload[:-3] + bytes([0, 63, 0])
            first_index, last_index, approximation = payload[-3:]
            if approximation & 0x0F == 0:  # the scan includes the least significant bit
                missing_coefficient_count -= payload[0] * (last_index - first_index + 1)
        elif marker == _JFIF and payload.startswith(b'JFIF\0'):
            payload = b'JFIF\0\1\1' + payload[7:]  # replaces an unknown version
        elif marker not in (*_TABLES, _ADOBE):
            continue
        parts += [bytes([0xFF, marker]), (len(payload) + 2).to_bytes(2), payload, scan_data]
    if missing_coefficient_count <= 0:  # otherwise whole scans are lost, which must cause a warning
        parts.append(bytes([0xFF, _EOI]))
    return b''.join(parts)


def _is_caused_by_padding(warning: str, data: bytes) -> bool:
    """Return whether a libjpeg warning refers to padding after complete entropy-coded data.

    Corrupt data causes the same warning if it makes the decoder finish early. The unread bytes are
    then compressed data, whereas padding is very short, constant or text.
    """
    if not (match := _EXTRANEOUS_BYTES.search(warning)):
        return False
    byte_count, marker = int(match[1]), int(match[2], 16)
    scans = [scan for segment_marker, _, scan in _split_segments(data) if segment_marker == _SOS]
    if marker != _EOI:  # this warning hides later ones, so the remaining structure is checked
        restart_markers = [b''.join(_RESTART_MARKER.findall(scan)) for scan in scans]
        steps = {(b - a) % 8 for markers in restart_markers for a, b in pairwise(markers)}
        if steps - {1} or not has_end_marker(data):
            return False
    if byte_count <= _READ_AHEAD_BYTES:
        return True
    if _RESTART_MARKER.match(marker_bytes := bytes([0xFF, marker])):
        scans = [part for scan in scans for part in scan.split(marker_bytes)[:-1]]
    return any(
        _ends_with_padding(scan, byte_count) for scan in scans[-1 if marker == _EOI else 0 :]
    )


def _ends_with_padding(scan_data: bytes, byte_count: int) -> bool:
    tail = scan_data[-byte_count:]
    run_length = len(scan_data) - len(scan_data.rstrip(tail[-1:]))
    # A longer run means that the decoder consumed the filler in place of overwritten data.
    if run_length > byte_count + 2 * _READ_AHEAD_BYTES:
        return False
    return len(tail) == byte_count and (run_length >= byte_count or tail.isascii())
