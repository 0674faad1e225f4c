"""Change the pixels of a crop as other cameras and lighting would."""

from typing import Any

from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS

from plinspect_mm.datasets.transforms.sampling import get_generator
from plinspect_mm.synthetic.camera import jitter_color, match_histograms, simulate_sensor

_MAX_SHARP_PIXEL_SIZE = 1.3


@TRANSFORMS.register_module()
class RandomHistogramMatch(BaseTransform):
    """Move the histograms of `img` from `channel_cdfs` towards `reference_cdfs`.

    Args:
        probability: The probability of applying the transform.
    """

    def __init__(self, probability: float = 0.15) -> None:
        self.probability = probability

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        rng = get_generator(results)
        if rng.random() < self.probability:
            cdfs = results['channel_cdfs'], results['reference_cdfs']
            results['img'] = match_histograms(results['img'], *cdfs, rng.uniform(0.3, 1))
        return results


@TRANSFORMS.register_module()
class RandomCameraEffects(BaseTransform):
    """Vary the color, resolution, sharpness, noise and JPEG quality of `img`.

    Args:
        color_strength: Scales the color changes; 0 disables them.
        low_resolution_probability: The probability of resampling a sharp crop, one whose
            `pixel_size` is about 1, through a lower resolution.
    """

    def __init__(
        self, color_strength: float = 0.55, low_resolution_probability: float = 0.3
    ) -> None:
        self.color_strength = color_strength
        self.low_resolution_probability = low_resolution_probability

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        rng, pixel_size = get_generator(results), 1.0
        is_sharp = results.get('pixel_size', 1.0) < _MAX_SHARP_PIXEL_SIZE
        if is_sharp and rng.random() < self.low_resolution_probability:
            pixel_size = rng.uniform(_MAX_SHARP_PIXEL_SIZE, 2.2)
        image = jitter_color(results['img'], rng, self.color_strength)
        return results | {'img': simulate_sensor(image, pixel_size, rng)}
