"""Thin a packed mask to its center lines.

This is Guo and Hall's algorithm (1989), with the result of scikit-image's `thin`. It operates on
the 16-pixel words that hold foreground, which are few in a wire mask. They are listed column by
column, so that the words above and below each one are slices of the same array.
"""

import numpy as np


def thin_mask(packed: np.ndarray) -> np.ndarray:
    """Return the center lines of a mask from `pack_mask`, packed likewise."""
    grid = packed.view('<u2').copy()
    positions, left_indices, right_indices = _list_words(grid)
    words = grid.take(positions)
    previous_words = np.zeros_like(words)
    while not np.array_equal(words, previous_words):
        previous_words = words.copy()
        for is_rotated in (False, True):
            east = words >> 1 | words.take(right_indices, mode='clip') << 15
            west = words << 1 | words.take(left_indices, mode='clip') >> 15
            words[1:-1] ^= _find_deletions(west, words, east, is_rotated)
    grid.put(positions, words)
    return grid.view(packed.dtype)


def _list_words(grid: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List the nonzero words and their vertical neighbors, in column-major order.

    Returns:
        Their flat indices in `grid`, and the list index of the word to the left and to the right of
        each. An unlisted word has the list index 0, where the word is zero.
    """
    row_count, column_count = grid.shape
    nonzero = np.flatnonzero(grid != 0).astype(np.int32)
    rows = nonzero // column_count
    keys = (nonzero - rows * column_count) * row_count + rows
    keys = np.sort(np.concatenate([keys - 1, keys, keys + 1]))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    list_indices = np.zeros(grid.size + 2 * row_count, np.int32)
    list_indices[keys + row_count] = np.arange(len(keys))
    columns = keys // row_count
    return (
        (keys - columns * row_count) * column_count + columns,
        list_indices.take(keys).astype(np.intp),
        list_indices.take(keys + 2 * row_count).astype(np.intp),
    )


def _find_deletions(
    west: np.ndarray, center: np.ndarray, east: np.ndarray, is_rotated: bool
) -> np.ndarray:
    """Return the bits that one pass deletes from `center[1:-1]`.

    Args:
        west: For each bit of `center`, the pixel to its left, and likewise `east`.
        is_rotated: For every second pass, which is the first one rotated by 180 degrees.
    """
    up, level, down = slice(-2), slice(1, -1), slice(2, None)
    east_pairs, west_pairs = east[:-1] | east[1:], west[:-1] | west[1:]
    right_pairs, left_pairs, is_clear = center | east, center | west, ~center
    # The pairs of adjacent neighbors, counterclockwise from the east and from the northeast.
    first_pairs = east_pairs[:-1], left_pairs[up], west_pairs[1:], right_pairs[down]
    second_pairs = right_pairs[up], west_pairs[:-1], left_pairs[down], east_pairs[1:]
    clear_sides = ~east[level], is_clear[up], ~west[level], is_clear[down]
    a, b, c, d = map(np.bitwise_and, clear_sides, second_pairs, strict=True)  # 0-to-1 crossings
    has_two_first, has_all_first = _count_pairs(*first_pairs)
    has_two_second, has_all_second = _count_pairs(*second_pairs)
    if is_rotated:
        is_protected = (second_pairs[2] | ~west[up]) & west[level]
    else:
        is_protected = (second_pairs[0] | ~east[down]) & east[level]
    is_kept = a & c | b & d | has_all_first & has_all_second | is_protected
    return center[level] & (a ^ b ^ c ^ d) & has_two_first & has_two_second & ~is_kept


def _count_pairs(
    a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the bits that are set in at least two of four arrays, and those set in all."""
    both_first, both_last = a & b, c & d
    return both_first | both_last | (a | b) & (c | d), both_first & both_last
