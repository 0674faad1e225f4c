"""Decode mask images, as wire scores for `fit` and as class codes for `convert`."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from plinspect_mm.errors import BadImageError
from plinspect_mm.utils.image_header import open_image

COLOR_FLAG = 1 << 24  # set in the code of a color that is not gray
VOID_INDEX = 255  # Pascal VOC's value for unlabeled pixels
_NOISE_LEVEL = 48  # the JPEG noise in black pixels beside a bright line
_MAX_ID_LEVELS = 24  # more levels than this are anti-aliasing or probabilities
_GRAY_MODES = ('L', 'I', 'I;16', 'I;16B', 'F')
_KERNEL = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class ClassMask:
    """A mask with one integer per class.

    Attributes:
        codes: (H, W) palette indices, gray levels or `encode_color` values. The background is 0.
        is_soft: Whether the file is anti-aliased or holds probabilities. It then has one code.
        has_void: Whether the palette index `VOID_INDEX` was replaced with the background.
    """

    codes: np.ndarray
    is_soft: bool
    has_void: bool


def read_mask(path: Path, threshold: float | None = None) -> np.ndarray:
    """Read a mask of wires.

    Args:
        threshold: Values above it are wire. By default it follows from the file's values.

    Returns:
        (H, W) booleans, or probabilities for a file with gray levels.

    Raises:
        BadImageError: If the file is unreadable, or ambiguous without `threshold`.
    """
    values, is_color = _get_intensity(_open_upright(path))
    if threshold is not None:
        return values > threshold
    return _compute_scores(values, is_color, is_jpeg=path.suffix.lower() in ('.jpg', '.jpeg'))


def read_class_mask(path: Path, named_codes: Collection[int] = ()) -> ClassMask:
    """Read a mask in which each value is a class. One with soft edges reads as in `read_mask`.

    Args:
        named_codes: The codes that have a class name. If any is a color, a palette image is read
            by its colors instead of its indices.

    Raises:
        BadImageError: If the file is unreadable, or has both soft edges and several classes.
    """
    image = _open_upright(path)
    has_palette = image.mode == 'P'
    codes = _get_codes(image, by_color=any(code & COLOR_FLAG for code in named_codes))
    if has_palette and (is_void := np.asarray(image) == VOID_INDEX).any():
        void_code = int(codes[is_void][0])
        # As the only foreground value, or with a name, index 255 is an ordinary class.
        if void_code not in named_codes and (named_codes or codes[~is_void].any()):
            return ClassMask(np.where(is_void, 0, codes), is_soft=False, has_void=True)

    values, is_color = _get_intensity(image)
    present = set(np.unique(codes[codes > 0]).tolist())
    all_named = len(present) > 1 and present.issubset(named_codes)
    if all_named or not _has_soft_edges(values, is_color):
        return ClassMask(codes, is_soft=False, has_void=False)
    if not _has_several_classes(image, values):
        code = codes.flat[values.argmax()]
        is_foreground = _compute_scores(values, is_color, is_jpeg=False) > 0.5
        return ClassMask(is_foreground * code, is_soft=True, has_void=False)
    if has_palette and len(present) <= _MAX_ID_LEVELS:
        return ClassMask(codes, is_soft=False, has_void=False)
    raise BadImageError(
        'it has several classes and soft edges, so its values are not class ids: save it '
        'without anti-aliasing or lossy compression'
    )


def encode_color(rgb: np.ndarray) -> np.ndarray:
    """Return the codes of (..., 3) colors: the level of a gray, or else `COLOR_FLAG | 0xRRGGBB`."""
    red, green, blue = np.moveaxis(rgb.astype(np.int32), -1, 0)
    is_gray = (red == green) & (green == blue)
    return np.where(is_gray, red, COLOR_FLAG | red << 16 | green << 8 | blue)


def check_not_inverted(foreground_fraction: float) -> None:
    """Raise `BadImageError` if a binary mask seems to show dark wires on a bright background."""
    if 0.5 < foreground_fraction < 1:
        raise BadImageError('over half of it is foreground: a mask has bright wires on black')


def _open_upright(path: Path) -> Image.Image:
    with open_image(path) as image:
        return ImageOps.exif_transpose(image)


def _get_intensity(image: Image.Image) -> tuple[np.ndarray, bool]:
    """Return one value per pixel, and whether those are the maxima of unequal color channels."""
    if image.mode in _GRAY_MODES:
        return np.asarray(image), False
    red, green, blue, alpha = map(np.asarray, image.convert('RGBA').split())
    if alpha.min() < alpha.max():  # a transparent background
        return alpha, False
    is_color = not (np.array_equal(red, green) and np.array_equal(red, blue))
    return np.maximum(np.maximum(red, green), blue), is_color


def _get_codes(image: Image.Image, by_color: bool) -> np.ndarray:
    if image.mode in _GRAY_MODES or (image.mode == 'P' and not by_color):
        return np.asarray(image).astype(np.int32)
    rgba = np.asarray(image.convert('RGBA'))
    codes, alpha = encode_color(rgba[..., :3]), rgba[..., 3]
    if not codes.any() and alpha.min() < alpha.max():  # black on a transparent background
        codes += 255
    return codes * (alpha > 0)


def _get_full_scale(values: np.ndarray) -> int:
    return 1 if values.dtype.kind == 'f' else 255 if values.max() <= 255 else 65535


def _compute_scores(values: np.ndarray, is_color: bool, is_jpeg: bool) -> np.ndarray:
    low, high, full_scale = values.min(), values.max(), _get_full_scale(values)
    if is_color:
        scores = values > min(_NOISE_LEVEL, high / 2)
    elif full_scale == 1 and low >= 0 and high <= 1:
        scores = values
    elif np.array_equal(values > 0, values == high) or high == 0:
        scores = values > 0
    # JPEG ringing would be taken for dim objects.
    elif full_scale / 2 < high <= full_scale and (is_jpeg or not _has_dim_objects(values)):
        scores = values / np.float32(full_scale)
    else:
        raise BadImageError(
            f'its values, {low} to {high}, could be ids or probabilities: set --threshold '
            '(0 for ids)'
        )
    check_not_inverted(np.count_nonzero(scores > 0.5) / scores.size)
    return scores


def _has_dim_objects(values: np.ndarray) -> bool:
    """Return whether a few levels under half scale lie away from bright pixels, as ids do."""
    is_bright = values > _get_full_scale(values) / 2
    is_dim = (values > values.min()) & ~is_bright
    if not 0 < len(np.unique(values[is_dim])) <= _MAX_ID_LEVELS:
        return False
    near_bright = cv2.dilate(is_bright.view(np.uint8), _KERNEL, iterations=2)
    return bool(near_bright[is_dim].mean() < 0.5)


def _has_soft_edges(values: np.ndarray, is_color: bool) -> bool:
    """Return whether some level occurs mostly between brighter and darker pixels."""
    if not is_color and values.max() <= _get_full_scale(values) / 2:
        return False
    is_foreground = values > values.min()
    levels, level_indices = np.unique(values[is_foreground], return_inverse=True)
    if len(levels) < 2 or levels[-2] <= _MAX_ID_LEVELS:  # binary, or ids beside VOID_INDEX
        return False
    if len(levels) > _MAX_ID_LEVELS:
        return True
    darkest, brightest = _compute_local_range(values)
    is_transition = ((darkest < values) & (values < brightest))[is_foreground]
    transition_fractions = np.bincount(level_indices, is_transition) / np.bincount(level_indices)
    return bool(transition_fractions.max() >= 0.5)


def _has_several_classes(image: Image.Image, values: np.ndarray) -> bool:
    """Return whether the foreground has several hues, or uniform regions of distinct levels."""
    is_foreground = values > float(values.min()) + _NOISE_LEVEL
    if image.mode not in _GRAY_MODES:
        colors = np.asarray(image.convert('RGB'))[values > values.max() / 2]
        hues = colors / np.maximum(colors.max(axis=1, keepdims=True), 1)
        if np.ptp(hues, axis=0).max() > 0.5:
            return True
    darkest, brightest = _compute_local_range(values)
    levels, counts = np.unique(values[is_foreground & (darkest == brightest)], return_counts=True)
    common_levels = levels[counts > 0.02 * is_foreground.sum()]
    return len(common_levels) > 1 and np.ptp(common_levels) > _NOISE_LEVEL


def _compute_local_range(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and the maximum of each 3×3 neighborhood."""
    values = values.astype(np.float32)
    return cv2.erode(values, _KERNEL), cv2.dilate(values, _KERNEL)
