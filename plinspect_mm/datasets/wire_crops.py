"""Training crops for the wire network, sampled from images held in memory."""

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import DATASETS
from mmdet.utils import ConfigType, OptConfigType
from mmengine.dataset import Compose
from torch import Tensor
from torch.utils.data import Dataset

from plinspect_mm.datasets.backgrounds import find_backgrounds
from plinspect_mm.datasets.hard_examples import ErrorKind, HardExamples
from plinspect_mm.datasets.line_examples import LineExamples
from plinspect_mm.datasets.wire_image import WireImage
from plinspect_mm.geometry.raster import fill_polygons, resize_image, scale_size
from plinspect_mm.utils.concurrency import MAX_WORKERS

_DEFAULT_AUGMENTATION = tuple(
    dict(type=name)
    for name in (
        'RandomWireCrop',
        'RandomHistogramMatch',
        'RenderScenery',
        'RenderWires',
        'RandomCameraEffects',
    )
)
_MISSED_WIRE_PROBABILITY = 0.35  # that a crop on a wire is on a known false negative


@DATASETS.register_module()
class WireCropDataset(Dataset):
    """Samples the location and content of each crop; `augmentation` produces its pixels.

    Decoding a 4K image for each crop would dominate the step time, so each image is decoded once
    and kept, at up to 6 MB. Images are sampled in proportion to their pixel count.

    Args:
        datasets: MMDetection datasets with polygon masks. Every instance in them is a wire.
        pipeline: The transforms after `augmentation`.
        backgrounds: Directories of images without wires.
        crop_size: The side of a crop, in pixels.
        length: Crops per epoch.
        wire_share: The probability of a crop on an annotated wire.
        background_share: The probability of a crop from `backgrounds`.
        hard_share: The probability of a crop on a false positive from `HardExampleMiningHook`.
            Until one is known, and for the remaining probability, the location is uniform.
        paint_share: The probability that `RenderScenery` adds a road or road markings.
        sky_share: The probability that `RenderScenery` replaces the crop with a sky.
        augmentation: The transforms from a location to `img` and `gt_seg_map`.
        exclude: A regular expression. Images whose path matches it are held out.
        lines_per_crop: How many mined lines each sample has in `gt_lines`, for a `line_head`.
        conductor_fittings: A dataset with boxes of fittings that are mounted on conductors, such as
            spacers. Its images give no crops; the mined lines that touch a box are wire examples.
    """

    def __init__(
        self,
        datasets: Sequence[ConfigType],
        pipeline: Sequence[ConfigType],
        backgrounds: Sequence[str] = (),
        crop_size: int = 256,
        length: int = 8000,
        wire_share: float = 0.5,
        background_share: float = 0.22,
        hard_share: float = 0.0,
        paint_share: float = 0.25,
        sky_share: float = 0.05,
        augmentation: Sequence[ConfigType] = _DEFAULT_AUGMENTATION,
        exclude: str | None = None,
        lines_per_crop: int = 0,
        conductor_fittings: OptConfigType = None,
    ) -> None:
        sources = [DATASETS.build(dataset) for dataset in datasets]
        self.metainfo = sources[0].metainfo
        self.pipeline = Compose([*augmentation, *pipeline])
        self.crop_size, self.length = crop_size, length
        self.wire_share, self.hard_share = wire_share, hard_share
        self.background_share = background_share if backgrounds else 0.0
        self.paint_share, self.sky_share = paint_share, sky_share

        annotated = list(_list_annotated_images(sources, exclude))
        if not any(polygons for _, polygons in annotated):
            raise ValueError(f'The training set has no polygon of {self.metainfo["classes"]}')
        entries = [*annotated, *((path, []) for path in find_backgrounds(backgrounds))]
        crop_image_count, self._boxes_by_index = len(entries), {}
        if conductor_fittings and lines_per_crop:
            for path, boxes_xyxy in _list_boxes(DATASETS.build(conductor_fittings)):
                self._boxes_by_index[len(entries)] = boxes_xyxy
                entries.append((path, []))
        with ThreadPoolExecutor(MAX_WORKERS) as pool:
            self.images = list(pool.map(WireImage.load, *zip(*entries, strict=True)))
        self.hard_examples = HardExamples(len(self.images))
        self.lines_per_crop = lines_per_crop
        self.line_examples = LineExamples(len(self.images)) if lines_per_crop else None
        self._source_areas = np.array([image.source_area for image in self.images], float)
        self._source_areas[crop_image_count:] = 0
        self._is_background = np.arange(len(self.images)) >= len(annotated)
        self._has_wires = np.array([len(image.wire_points_xy) > 0 for image in self.images])

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> dict[str, Any]:
        if index >= self.length:
            raise IndexError(f'index must be below length={self.length}, got {index}')
        # MMEngine seeds the global generator. The index keeps a resumed run from repeating crops.
        rng = np.random.default_rng([index, np.random.randint(2**31)])  # noqa: NPY002
        image_index, center_xy = self._sample_location(rng)
        image, scenery = self.images[image_index], None
        if rng.random() < self.sky_share:
            scenery = 'sky'
        elif rng.random() < self.paint_share:
            scenery = 'paint'
        packed = self.pipeline(
            {
                'rng': rng,
                'img_id': index,
                'img_path': str(image.path.with_stem(f'{image.path.stem}_{index}')),
                'wire_image': image,
                'center_xy': center_xy,
                'crop_size': self.crop_size,
                'is_background': bool(self._is_background[image_index]),
                'scenery': scenery,
                'reference_cdfs': self.images[rng.integers(len(self.images))].channel_cdfs,
            }
        )
        if self.line_examples:
            lines = self.line_examples.sample(self.images, self.lines_per_crop, rng)
            packed['data_samples'].gt_lines = lines
        return packed

    def get_mined_tensors(self) -> dict[str, Tensor]:
        """Return the tensors that `mine_image` writes, by their key in a checkpoint."""
        tensors = {'hard_examples': self.hard_examples.areas}
        if examples := self.line_examples:
            tensors |= {'line_points': examples.points_xy, 'line_labels': examples.labels}
        return tensors

    def mine_image(self, index: int, predict: Callable[[np.ndarray], np.ndarray]) -> None:
        """Record the errors of `predict`, from a BGR image to (H, W) scores, on image `index`."""
        image = self.images[index]
        size_wh = scale_size(image.size_wh, image.to_working_scale)
        polygons_xy = [polygon * image.to_working_scale for polygon in image.polygons_xy]
        scores = predict(resize_image(image.pixels, size_wh))
        if self.line_examples and index in self._boxes_by_index:
            scale = np.sqrt(scores.size / image.source_area)
            self.line_examples.update_from_boxes(index, scores, self._boxes_by_index[index] * scale)
            return
        gt_mask = fill_polygons(polygons_xy, size_wh)
        self.hard_examples.update(index, scores, gt_mask)
        if self.line_examples:
            self.line_examples.update(index, scores, gt_mask)

    def _sample_location(self, rng: np.random.Generator) -> tuple[int, np.ndarray]:
        """Return an image index and the center of a crop in that image."""
        noise = rng.random()
        on_wire, on_background = noise < self.wire_share, noise >= 1 - self.background_share
        error = None
        if on_wire and rng.random() < _MISSED_WIRE_PROBABILITY:
            error = self.hard_examples.sample(ErrorKind.FALSE_NEGATIVE, rng)
        elif not on_wire and noise < self.wire_share + self.hard_share:
            error = self.hard_examples.sample(ErrorKind.FALSE_POSITIVE, rng)
        if error:
            index, normalized_xy = error
            return index, normalized_xy * self.images[index].size_wh

        is_candidate = self._has_wires if on_wire else self._is_background == on_background
        weights = self._source_areas * is_candidate
        index = int(rng.choice(len(weights), p=weights / weights.sum()))
        image = self.images[index]
        return index, rng.choice(image.wire_points_xy) if on_wire else rng.uniform(0, image.size_wh)


def _list_boxes(dataset: Any) -> Iterator[tuple[Path, np.ndarray]]:
    """Yield the path and the (N, 4) boxes of each image that has any."""
    for data_info in map(dataset.get_data_info, range(len(dataset))):
        if boxes_xyxy := [instance['bbox'] for instance in data_info['instances']]:
            yield Path(data_info['img_path']), np.array(boxes_xyxy)


def _list_annotated_images(
    datasets: Sequence[Any], exclude: str | None
) -> Iterator[tuple[Path, list[Sequence[float]]]]:
    for dataset in datasets:
        for data_info in map(dataset.get_data_info, range(len(dataset))):
            path = Path(data_info['img_path'])
            if exclude and re.search(exclude, path.as_posix()):
                continue
            masks = [instance.get('mask') for instance in data_info['instances']]
            if not all(isinstance(mask, list) for mask in masks):
                raise ValueError(f'{path} has a wire that is not annotated as a polygon')
            yield path, [polygon for mask in masks for polygon in mask]
