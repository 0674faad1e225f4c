"""Draw findings on their image, and cut crops around them."""

import math
from collections.abc import Collection, Sequence

import cv2
import imagecodecs
import numpy as np

from plinspect_mm.errors import BadImageError
from plinspect_mm.geometry.raster import resize_image, scale_size
from plinspect_mm.structures.class_names import DEFAULT_DEFECT_CLASSES, select_defect_classes
from plinspect_mm.structures.power_line import PowerLine
from plinspect_mm.structures.prediction import Detection, Prediction
from plinspect_mm.visualization.colors import (
    DEFECT_COLOR,
    FITTING_COLOR,
    WIRE_COLORS,
    convert_to_bgr,
    get_wire_color,
)

_MASK_OPACITY = 0.6
# By color index. Index 0 is for mask pixels that belong to no line.
_MASK_TINTS = (
    np.array(list(map(convert_to_bgr, ['#c0c0c0', *WIRE_COLORS]))) * _MASK_OPACITY
).astype(np.uint8)
_JPEG_PARAMETERS = (cv2.IMWRITE_JPEG_QUALITY, 85)
_MAX_THUMBNAIL_SIDE = 480
_MAX_CROP_SIDE = 640
_MIN_CROP_SOURCE_SIDE = 192
_CROP_MARGIN = 0.5  # on each side, as a fraction of the box's longer side


def draw_overlay(
    image: np.ndarray,
    prediction: Prediction,
    defect_classes: Collection[str] = DEFAULT_DEFECT_CLASSES,
) -> np.ndarray:
    """Return a copy of an (H, W, 3) BGR image with the findings drawn.

    Each wire has its own color, defects are red, and other fittings are light blue.
    """
    overlay = image.copy()
    _paint_overlay(overlay, prediction, defect_classes)
    return overlay


def encode_overlays(
    image: np.ndarray, prediction: Prediction, defect_classes: Collection[str]
) -> dict[str, bytes]:
    """Return the JPEG files `overlay` and `thumbnail`. It may draw on `image` itself."""
    image = np.require(image, requirements=['C_CONTIGUOUS', 'WRITEABLE'])
    thumbnail = _resize_to_thumbnail(image)
    # Drawn after resizing, which would otherwise fade thin marks.
    scale = thumbnail.shape[1] / image.shape[1]
    _paint_lines(thumbnail, prediction.lines, scale, 1)
    _paint_fittings(thumbnail, prediction.fittings, defect_classes, scale, 1, has_text=False)
    _paint_overlay(image, prediction, defect_classes)
    return {
        'overlay': encode_image('.jpg', image, _JPEG_PARAMETERS),
        'thumbnail': encode_image('.jpg', thumbnail, _JPEG_PARAMETERS),
    }


def encode_mask(mask: np.ndarray) -> bytes:
    """Return an (H, W) boolean mask as a PNG file of 0 and 255."""
    levels = mask * np.uint8(255)
    try:  # its zlib-ng is six times as fast as OpenCV's zlib
        return bytes(imagecodecs.png_encode(levels, level=1, strategy='rle', filter='none'))
    except imagecodecs.PngError as error:
        raise _build_size_error('.png', mask) from error


def encode_crop(image: np.ndarray, box_xyxy: Sequence[float]) -> bytes:
    """Return a JPEG file of a defect with its surroundings, and with its box drawn.

    The crop is square, if the (H, W, 3) BGR image is large enough, and at most 640 pixels wide.
    """
    corners_xy, size_wh = np.reshape(box_xyxy, (2, 2)), np.array(image.shape[1::-1])
    side = max(np.ptp(corners_xy, axis=0).max() * (1 + 2 * _CROP_MARGIN), _MIN_CROP_SOURCE_SIDE)
    crop_wh = np.minimum(size_wh, math.ceil(side))
    left, top = np.clip(corners_xy.mean(0) - crop_wh / 2, 0, size_wh - crop_wh).astype(int)
    width, height = crop_wh.tolist()
    scale = min(_MAX_CROP_SIDE / max(width, height), 1)
    crop = image[top : top + height, left : left + width]
    crop = resize_image(crop, scale_size((width, height), scale)).copy()
    thickness = max(round(max(crop.shape[:2]) / 200), 1)
    # Outside the box, so that it hides none of the defect.
    points_xy = np.rint((corners_xy - (left, top)) * scale + [[-thickness], [thickness]])
    start_xy, end_xy = points_xy.astype(int).tolist()
    cv2.rectangle(crop, start_xy, end_xy, convert_to_bgr(DEFECT_COLOR), thickness)
    return encode_image('.jpg', crop)


def _resize_to_thumbnail(image: np.ndarray) -> np.ndarray:
    size_wh = image.shape[1], image.shape[0]
    scale = _MAX_THUMBNAIL_SIDE / max(size_wh)
    if scale >= 1:
        return image.copy()
    width, height = scale_size(size_wh, scale)
    # Area interpolation is slow, except by a factor of exactly 2.
    return resize_image(cv2.resize(image, (2 * width, 2 * height)), (width, height))


def _paint_overlay(
    canvas: np.ndarray, prediction: Prediction, defect_classes: Collection[str]
) -> None:
    if prediction.mask is not None:
        _paint_mask(canvas, prediction.mask, prediction.lines)
    thickness = max(round(max(canvas.shape[:2]) / 1920), 1)
    _paint_lines(canvas, prediction.lines, 1, thickness)
    _paint_fittings(canvas, prediction.fittings, defect_classes, 1, thickness, has_text=True)


def _paint_mask(canvas: np.ndarray, mask: np.ndarray, lines: Sequence[PowerLine]) -> None:
    """Tint each mask pixel with the color of the line that it lies on or next to."""
    color_indices = np.zeros(mask.shape, np.uint8)
    for factor, margin in ((2, 6), (1, 1)):  # a line's own width has priority over any margin
        for index, line in enumerate(lines):
            points_xy = np.rint(line.points_xy).astype(np.int32)
            width = min(round(factor * line.width + margin), max(mask.shape))
            cv2.polylines(color_indices, [points_xy], False, index % len(WIRE_COLORS) + 1, width)
    pixels, pixel_indices = canvas.reshape(-1, 3, copy=False), np.flatnonzero(mask)
    if pixel_indices.size:
        tints = _MASK_TINTS.take(color_indices.take(pixel_indices), axis=0)
        colors = pixels.take(pixel_indices, axis=0)
        pixels[pixel_indices] = cv2.addWeighted(colors, 1 - _MASK_OPACITY, tints, 1, 0)


def _paint_lines(
    canvas: np.ndarray, lines: Sequence[PowerLine], scale: float, thickness: int
) -> None:
    for index, line in enumerate(lines):
        color = convert_to_bgr(get_wire_color(index))
        points_xy = np.rint(line.points_xy * scale).astype(np.int32)
        cv2.polylines(canvas, [points_xy], False, color, thickness, cv2.LINE_AA)
        for end_xy in points_xy[[0, -1]].tolist():
            cv2.circle(canvas, end_xy, 4 * thickness, color, thickness, cv2.LINE_AA)


def _paint_fittings(
    canvas: np.ndarray,
    fittings: Sequence[Detection],
    defect_classes: Collection[str],
    scale: float,
    thickness: int,
    *,
    has_text: bool,
) -> None:
    defect_labels = select_defect_classes({fitting.label for fitting in fittings}, defect_classes)
    for fitting in sorted(fittings, key=lambda fitting: fitting.label in defect_labels):
        is_defect = fitting.label in defect_labels
        color = convert_to_bgr(DEFECT_COLOR if is_defect else FITTING_COLOR)
        left, top, right, bottom = (round(edge * scale) for edge in fitting.box_xyxy)
        box_thickness = (2 if has_text or is_defect else 1) * thickness
        cv2.rectangle(canvas, (left, top), (right, bottom), color, box_thickness)
        if has_text:
            text = f'{fitting.label} {fitting.score:.2f}'
            origin_xy = left, max(top - 5 * thickness, 15 * thickness)
            font = cv2.FONT_HERSHEY_SIMPLEX
            cv2.putText(canvas, text, origin_xy, font, 0.6 * thickness, color, thickness)


def encode_image(suffix: str, image: np.ndarray, parameters: Sequence[int] = ()) -> bytes:
    """Return `image` as a file of the type `suffix`, such as '.png', with OpenCV's `parameters`."""
    is_encoded, buffer = cv2.imencode(suffix, image, parameters)
    if not is_encoded:
        raise _build_size_error(suffix, image)
    return buffer.tobytes()


def _build_size_error(suffix: str, image: np.ndarray) -> BadImageError:
    height, width = image.shape[:2]
    return BadImageError(f'its size, {width}x{height}, exceeds the limit of {suffix} outputs')
