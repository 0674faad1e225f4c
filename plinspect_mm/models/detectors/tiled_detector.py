"""Run any detector on the tiles of an image, and stitch the results."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from mmdet.models.detectors import BaseDetector
from mmdet.models.utils import samplelist_boxtype2tensor
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample, SampleList
from mmdet.utils import OptConfigType
from mmengine.structures import InstanceData, PixelData
from torch import Tensor

from plinspect_mm.engine.checkpoint_validation import (
    CheckpointMismatchError,
    find_mismatches,
    is_backbone_mismatch,
)
from plinspect_mm.geometry.line_strips import LineVerifier
from plinspect_mm.geometry.raster import resize_map
from plinspect_mm.geometry.tiling.stitching import InstanceStitcher
from plinspect_mm.geometry.tiling.tiler import Tiler
from plinspect_mm.models.utils.batch_prediction import (
    DetectorInput,
    get_default_batch_size,
    is_on_gpu,
    predict_batch,
)
from plinspect_mm.models.utils.fusion import get_fused_copy
from plinspect_mm.structures.rle_masks import RleMasks

type DetectFunction = Callable[[Sequence[DetectorInput]], SampleList]


@MODELS.register_module()
class TiledDetector(BaseDetector):
    """Wraps a detector to predict tile by tile. Training is delegated to the detector unchanged.

    The detector's arguments stay at the top level of `model`, so a child config adds only those
    below, and MMDetection's tools still find `model.backbone`.

    Args:
        detector_type: The `type` of the wrapped detector.
        tile_size: (width, height) in pixels.
        overlap: The overlap of adjacent tiles, in pixels.
        tiles_per_batch: By default 1 on a CPU, where a larger batch is no faster, and 4 on a GPU.
        pad: Whether tiles at the right and bottom are zero-padded to `tile_size`.
        post_processor: Applied to each stitched prediction, such as `dict(type='CDGFA')`.
        half_precision: Whether to predict in float16 on a GPU. Some detectors lose accuracy.
        whole_image: Whether to also predict on the whole image, downscaled to one tile, which finds
            objects larger than a tile. By default, for a detector of boxes without masks.
        **detector_args: The arguments of the wrapped detector.
    """

    detector: BaseDetector

    def __init__(
        self,
        detector_type: str,
        tile_size: Sequence[int] = (960, 540),
        overlap: int = 0,
        tiles_per_batch: int | None = None,
        pad: bool = True,
        post_processor: OptConfigType = None,
        half_precision: bool = False,
        whole_image: bool | None = None,
        **detector_args: Any,
    ) -> None:
        super().__init__()
        width, height = tile_size
        batch_size = 1 if tiles_per_batch is None else tiles_per_batch
        self.tiler = Tiler((width, height), overlap, batch_size, pad, whole_image)
        self.tiles_per_batch = tiles_per_batch
        self.half_precision = half_precision
        self.post_processor = MODELS.build(post_processor) if post_processor else None
        self._mismatches: list[str] = []

        # Share the detector's submodules instead of nesting it. Checkpoints and `custom_keys` then
        # use the same parameter names with or without the wrapper, and hooks find `bbox_head`.
        detector = MODELS.build(dict(detector_args, type=detector_type))
        shared = ('_modules', '_parameters', '_buffers', '_non_persistent_buffers_set')
        self.__dict__.update({name: vars(detector)[name] for name in shared}, detector=detector)

    def init_weights(self) -> None:
        self.detector.init_weights()

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        self.detector._load_from_state_dict(state_dict, prefix, *args)
        # Fine-tuning may start with new heads, so head mismatches raise only at prediction.
        self._mismatches = find_mismatches(self, state_dict, prefix)
        if not self.training or any(map(is_backbone_mismatch, self._mismatches)):
            self._raise_on_mismatch()

    def _raise_on_mismatch(self) -> None:
        if self._mismatches:
            raise CheckpointMismatchError(self._mismatches)

    def train(self, mode: bool = True) -> Self:
        if not mode:
            self._raise_on_mismatch()
        self.training = mode
        self.detector.train(mode)
        return self

    def extract_feat(self, batch_inputs: Tensor) -> Any:
        return self.detector.extract_feat(batch_inputs)

    def _forward(self, batch_inputs: Tensor, batch_data_samples: SampleList | None = None) -> Any:
        return self.detector._forward(batch_inputs, batch_data_samples)

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        self._mismatches = []
        return self.detector.loss(batch_inputs, batch_data_samples)

    def test_step(self, data: dict[str, Any]) -> SampleList:
        """Tile the raw images, so that only one batch of tiles is normalized or on the GPU."""
        return list(map(self.post_process, self.predict_tiled(data)))

    val_step = test_step

    def predict(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> SampleList:
        """Predict from preprocessed (B, 3, H, W) inputs, by inverting the data preprocessor."""
        preprocessor = self.data_preprocessor
        if getattr(preprocessor, '_enable_normalize', False):
            batch_inputs = batch_inputs * preprocessor.std + preprocessor.mean
        if getattr(preprocessor, '_channel_conversion', False):
            batch_inputs = batch_inputs.flip(1)
        return self.test_step({'inputs': batch_inputs, 'data_samples': batch_data_samples})

    def predict_tiled(
        self, data: dict[str, Any], detect: DetectFunction | None = None
    ) -> Iterator[DetDataSample]:
        """Yield each image's stitched prediction, with dense maps at the size of its input.

        For a detector with a `line_head`, a sample has a `line_verifier` until `post_process`.

        Args:
            data: A batch, as for `test_step`.
            detect: Replaces `build_detect_function()`. If it is thread-safe, so is this method.
        """
        self._raise_on_mismatch()
        samplelist_boxtype2tensor(data['data_samples'])  # as the data preprocessor would
        detect = detect or self.build_detect_function()
        for image, sample in zip(data['inputs'], data['data_samples'], strict=True):
            yield self._predict_image(detect, image, sample)

    def post_process(self, sample: DetDataSample) -> DetDataSample:
        """Resize the maps of a sample from `predict_tiled`, and apply the post-processor."""
        output_wh = sample.ori_shape[1], sample.ori_shape[0]
        if 'scores' in sample.get('pred_wire_map', ()):
            sample.network_wire_scores = sample.pred_wire_map.scores  # CDGFA fits lines on these
        for name, value in list(sample.items()):
            if name.startswith('pred_') and isinstance(value, PixelData):
                maps = {
                    key: resize_map(_to_numpy(field), output_wh) for key, field in value.items()
                }
                setattr(
                    sample, name, PixelData(**{k: torch.from_numpy(m) for k, m in maps.items()})
                )
        sample = self.post_processor(sample) if self.post_processor else sample
        sample.pop('network_wire_scores', None)
        sample.pop('line_verifier', None)
        return sample

    def build_detect_function(self) -> DetectFunction:
        """Return a function that runs the detector, with its present weights, on equal tiles."""
        detector = self.detector if is_on_gpu(self) else get_fused_copy(self.detector)
        return partial(predict_batch, detector, half_precision=self.half_precision)

    @property
    def device_tiler(self) -> Tiler:
        """The tiler with the batch size for the model's device."""
        return replace(self.tiler, batch_size=self.tiles_per_batch or get_default_batch_size(self))

    def _predict_image(
        self, detect: DetectFunction, image: Tensor, sample: DetDataSample
    ) -> DetDataSample:
        output_wh = sample.ori_shape[1], sample.ori_shape[0]
        # Crop any padding that the pipeline added after resizing.
        width, height = np.rint(np.multiply(output_wh, sample.get('scale_factor', 1))).astype(int)
        pixels = image[:, :height, :width].permute(1, 2, 0).cpu().numpy()

        stitcher = InstanceStitcher((pixels.shape[1], pixels.shape[0]))
        canvases: dict[str, dict[str, Tensor]] = defaultdict(dict)  # on the network's device
        tiler, predict = self.device_tiler, partial(self._predict_tiles, detect, sample)
        for tile, result in tiler.run(pixels, predict):
            if 'pred_instances' in result:
                stitcher.add(tile, *_get_instance_arrays(result.pred_instances))
            for name, field, tile_map in _get_dense_maps(result):
                if field not in canvases[name]:
                    shape = (len(tile_map), *pixels.shape[:2])
                    canvases[name][field] = tile_map.new_empty(shape)
                tile.paste(tile_map, canvases[name][field])

        if stitcher.tiles:
            for view, result in tiler.run_whole_image(pixels, predict, stitcher.has_masks):
                stitcher.add_whole_image(view, *_get_instance_arrays(result.pred_instances))
            sample.pred_instances = _stitch_instances(stitcher, output_wh)
        for name, fields in canvases.items():
            setattr(sample, name, PixelData(**fields))
        if line_head := getattr(self.detector, 'line_head', None):
            sample.line_verifier = LineVerifier(np.ascontiguousarray(pixels), line_head.predict)
        return sample

    def _predict_tiles(
        self, detect: DetectFunction, image_sample: DetDataSample, tiles: np.ndarray
    ) -> SampleList:
        shape = tiles.shape[1:3]
        metainfo = image_sample.metainfo | {
            'img_shape': shape,
            'ori_shape': shape,
            'scale_factor': (1.0, 1.0),
            'border': np.zeros(4, np.float32),  # CenterNet requires it
        }
        batch = torch.from_numpy(tiles)
        if is_on_gpu(self):
            batch = batch.pin_memory().to(self.data_preprocessor.device, non_blocking=True)
        return detect(
            [(tile, DetDataSample(metainfo=metainfo)) for tile in batch.permute(0, 3, 1, 2)]
        )


def _to_numpy(tensor: Tensor) -> np.ndarray:
    return (tensor.float() if tensor.is_floating_point() else tensor).cpu().numpy()


def _get_instance_arrays(instances: InstanceData) -> list[np.ndarray]:
    fields = ('bboxes', 'scores', 'labels', 'masks')
    return [_to_numpy(instances[field]) for field in fields if field in instances]


def _get_dense_maps(result: DetDataSample) -> list[tuple[str, str, Tensor]]:
    if 'pred_panoptic_seg' in result:
        raise NotImplementedError('Panoptic maps cannot be stitched: set panoptic_on=False')
    return [
        (name, field, tile_map)
        for name, value in result.items()
        if isinstance(value, PixelData)
        for field, tile_map in value.items()
    ]


def _stitch_instances(stitcher: InstanceStitcher, output_wh: tuple[int, int]) -> InstanceData:
    stitched = stitcher.finish(output_wh)
    instances = InstanceData(
        bboxes=torch.from_numpy(stitched.boxes_xyxy),
        scores=torch.from_numpy(stitched.scores),
        labels=torch.from_numpy(stitched.labels),
    )
    if stitched.masks is not None:
        instances.masks = RleMasks(stitched.masks, output_wh)
    return instances
