"""Simulate other cameras, lighting and compression on uint8 BGR images."""

import cv2
import numpy as np

from plinspect_mm.geometry.raster import resize_image, scale_size


def jitter_color(image: np.ndarray, rng: np.random.Generator, strength: float = 1.0) -> np.ndarray:
    """Return a copy with random saturation, white balance, gamma, gain and haze.

    Args:
        strength: Scales the size or the probability of each change; 0 disables all.
    """
    is_gray = rng.random() >= 1 - 0.05 * strength
    saturation = 0.0 if is_gray else 1 + strength * rng.uniform(-0.6, 0.4)
    matrix = saturation * np.eye(3) + (1 - saturation) / 3 + strength * rng.normal(0, 0.025, (3, 3))
    gamma, gain = np.exp(strength * rng.normal([0, -0.05], [0.25, 0.2]))
    levels = np.linspace(0, 1, 256) ** gamma * gain
    if rng.random() < 0.35 * strength:
        haze = rng.uniform(0, 0.55)
        levels = levels * (1 - haze) + haze * rng.uniform(0.1, 0.8)
    lookup_table = np.clip(np.rint(levels * 255), 0, 255).astype(np.uint8)
    return cv2.LUT(cv2.transform(image, matrix), lookup_table)


def simulate_sensor(image: np.ndarray, pixel_size: float, rng: np.random.Generator) -> np.ndarray:
    """Apply random blur or sharpening, noise and JPEG compression.

    Args:
        pixel_size: The image is reduced by this factor first, and enlarged again last.
    """
    size_wh = image.shape[1], image.shape[0]
    image = resize_image(image, scale_size(size_wh, 1 / pixel_size))
    if rng.random() < 0.2:
        sigma_x, sigma_y = rng.uniform(0.3, 1.0, 2)
        image = cv2.GaussianBlur(image, (0, 0), sigmaX=sigma_x, sigmaY=sigma_y)
    elif rng.random() < 0.2:
        amount = rng.uniform(0.3, 1.2)
        image = cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (0, 0), 1.2), -amount, 0)
    if rng.random() < 0.25:
        amplitude = int(rng.integers(2, 11))
        noise = rng.integers(-amplitude, amplitude + 1, image.shape[:2], np.int8)
        image = cv2.add(image, cv2.merge([noise] * 3), dtype=cv2.CV_8U)
    if rng.random() < 0.4:
        quality = int(rng.integers(50, 95))
        _, jpeg = cv2.imencode('.jpg', image, [cv2.IMWRITE_JPEG_QUALITY, quality])
        image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return resize_image(image, size_wh)


def compute_channel_cdfs(image: np.ndarray) -> np.ndarray:
    """Return the (3, 256) fraction of pixels below each level of each channel."""
    histograms = [cv2.calcHist([image], [channel], None, [256], [0, 256]) for channel in range(3)]
    counts: np.ndarray = np.reshape(histograms, (3, 256))
    counts += counts.sum() * 1e-5  # makes each CDF strictly increasing, and so invertible
    return (counts.cumsum(1) - counts / 2) / counts.sum(1, keepdims=True)


def match_histograms(
    image: np.ndarray, source_cdfs: np.ndarray, reference_cdfs: np.ndarray, fraction: float
) -> np.ndarray:
    """Map the levels of `image` by `fraction` of the way from one set of CDFs to another.

    Args:
        source_cdfs: (3, 256), of the whole image that `image` was cropped from.
        reference_cdfs: (3, 256), of the image to resemble.
    """
    levels = np.arange(256)
    curves = [np.interp(*cdfs, levels) for cdfs in zip(source_cdfs, reference_cdfs, strict=True)]
    table = levels[:, None] + fraction * (np.transpose(curves) - levels[:, None])
    return cv2.LUT(image, np.ascontiguousarray(table.round(), np.uint8)[None])
