"""Binary masks at 64 pixels per word, on which one NumPy operation covers 64 pixels per element.

A packed mask is an (H + 2, ceil(W / 64) + 1) uint64 array. Bit i of a word is its i-th pixel from
the left. The first row, the last row and the last column are zero, so that every word of the image
has eight neighbors in the flattened array.
"""

import math

import numpy as np


def pack_mask(mask: np.ndarray) -> np.ndarray:
    """Pack the nonzero pixels of an (H, W) boolean or integer mask."""
    height, width = mask.shape
    packed = np.zeros((height + 2, -(-width // 64) + 1), '<u8')
    rows = np.packbits(np.ascontiguousarray(mask), axis=1, bitorder='little')
    packed.view(np.uint8)[1:-1, : rows.shape[1]] = rows
    return packed


def count_set_bits(packed: np.ndarray) -> int:
    """Return the number of foreground pixels."""
    return int(np.bitwise_count(packed).sum(dtype=np.uint32))


def count_matches(packed: np.ndarray, reference: np.ndarray, tolerance: float) -> int:
    """Count the pixels of `packed` that are within `tolerance` of a pixel of `reference`."""
    row_count, column_count = packed.shape
    tolerance = min(tolerance, math.hypot(row_count, 64 * column_count))
    radius = math.floor(tolerance)
    indices = np.flatnonzero(packed != 0)
    rows, columns = np.divmod(indices, column_count)
    # The window holds, for each word of `packed`, the words of one row that it can reach.
    margin = -(-radius // 64)
    window = (columns + np.arange(-margin, margin + 1)[:, None]).clip(-1, column_count - 1)
    dilated, previous_reach = np.zeros(window.shape, packed.dtype), radius
    # A disk is a stack of horizontal runs. Rows that were added earlier are widened more.
    for distance in range(min(radius, row_count) + 1):
        reach = math.floor(math.sqrt(tolerance**2 - distance**2))
        dilated, previous_reach = _widen_runs(dilated, previous_reach - reach), reach
        for step in {distance, -distance}:
            dilated |= reference.take(window + (rows + step) * column_count, mode='clip')
    return count_set_bits(_widen_runs(dilated, previous_reach)[margin] & packed.take(indices))


def _widen_runs(words: np.ndarray, pixel_count: int) -> np.ndarray:
    """Dilate horizontally. Axis 0 of `words` runs over adjacent words, from left to right."""
    for _ in range(pixel_count):
        widened = words | words << 1 | words >> 1
        widened[1:] |= words[:-1] >> 63
        widened[:-1] |= words[1:] << 63
        words = widened
    return words
