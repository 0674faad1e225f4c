"""Run a file from `plinspect export` with ONNX Runtime, without importing torch."""

from pathlib import Path
from typing import override

import cv2
import numpy as np
import onnxruntime

from plinspect_mm.deploy import METADATA_KEY, OnnxMetadata
from plinspect_mm.errors import UsageError
from plinspect_mm.geometry.line_strips import STRIP_SHAPE, LineVerifier
from plinspect_mm.geometry.raster import (
    compute_fit_scale,
    compute_working_scale,
    resize_image,
    scale_size,
)
from plinspect_mm.geometry.tiling import InstanceStitcher, Tiler
from plinspect_mm.inference.post_processing import PostProcessor
from plinspect_mm.inference.predictor import Predictor
from plinspect_mm.structures.prediction import Detection, Prediction
from plinspect_mm.utils.hashing import hash_bytes

# The graph of a wire model with a line head has two independent branches, and a call runs both.
_EMPTY_TILE = np.zeros((1, 1, 3), np.uint8)
_EMPTY_STRIPS = np.zeros((1, *STRIP_SHAPE), np.uint8)


class OnnxPredictor(Predictor):
    """Resizes, tiles and post-processes as the file's `metadata` specifies.

    Args:
        min_score: Overrides the threshold in the metadata, unless it is None.
        thread_count: The number of threads of each call.
    """

    def __init__(self, path: Path, min_score: float | None, thread_count: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count
        options.add_session_config_entry('session.intra_op.allow_spinning', '0')
        try:
            content = path.read_bytes()
            self.session = onnxruntime.InferenceSession(content, options, ['CPUExecutionProvider'])
            metadata_json = self.session.get_modelmeta().custom_metadata_map[METADATA_KEY]
        except OSError as error:
            raise UsageError(f'Cannot read the checkpoint {path}: {error.strerror}') from error
        except Exception as error:  # ONNX Runtime's exceptions have no common base class
            raise UsageError(f'{path} is damaged, or not from `plinspect export`') from error
        try:
            self.metadata = metadata = OnnxMetadata.from_json(metadata_json)
        except ValueError as error:
            raise UsageError(f'{path}: {error}') from error
        self.name, self.classes = path.name, metadata.classes
        self.kinds = ('lines',) if metadata.cdgfa else ('fittings',)
        self.post_processor = (
            PostProcessor(cdgfa=metadata.cdgfa)
            if metadata.cdgfa
            else PostProcessor(
                min_fitting_score=metadata.min_score, defect_classes=metadata.defect_classes
            )
        ).override_min_score(min_score)
        self._has_line_head = any(node.name == 'line_strips' for node in self.session.get_inputs())
        self._content_hash = hash_bytes(content)

    @override
    def hash_model(self) -> str:
        return self._content_hash

    @override
    def predict(self, image: np.ndarray) -> Prediction:
        size_wh = image.shape[1], image.shape[0]
        resized = self._resize_input(image)
        if self.metadata.cdgfa:
            verifier = LineVerifier(resized, self._classify_strips) if self._has_line_head else None
            wire_scores = self._predict_wire_scores(resized)
            return Prediction(wire_scores=wire_scores, line_verifier=verifier)
        return Prediction(fittings=self._predict_boxes(resized, size_wh))

    def _predict_wire_scores(self, image: np.ndarray) -> np.ndarray:
        canvas = np.empty(image.shape[:2], np.float32)
        for tile, (scores, *_) in self._get_tiler(image).run(image, self._run_batch):
            tile.paste(scores, canvas)
        return canvas

    def _classify_strips(self, strips: np.ndarray) -> np.ndarray:
        return self._run_session(_EMPTY_TILE, strips)[1]

    def _predict_boxes(self, image: np.ndarray, output_wh: tuple[int, int]) -> list[Detection]:
        stitcher = InstanceStitcher((image.shape[1], image.shape[0]))
        tiler = self._get_tiler(image)
        for tile, outputs in tiler.run(image, self._run_batch):
            stitcher.add(tile, *outputs)
        for view, outputs in tiler.run_whole_image(image, self._run_batch):
            stitcher.add_whole_image(view, *outputs)
        instances = stitcher.finish(output_wh)
        return self._build_detections(instances.boxes_xyxy, instances.scores, instances.labels)

    def _resize_input(self, image: np.ndarray) -> np.ndarray:
        size_wh, rule = (image.shape[1], image.shape[0]), self.metadata.resize
        scale = 1.0
        if rule.type == 'ResizeToWireScale':
            scale = compute_working_scale(size_wh)
        elif rule.type:
            scale = compute_fit_scale(size_wh, rule.scale)
        if self.metadata.canvas_wh and not self.metadata.tiler:
            scale = min(scale, *np.divide(self.metadata.canvas_wh, size_wh))
        if rule.type == 'Resize':  # MMDetection's transform does not antialias
            return cv2.resize(image, scale_size(size_wh, scale))
        return resize_image(image, scale_size(size_wh, scale))

    def _get_tiler(self, image: np.ndarray) -> Tiler:
        return self.metadata.tiler or Tiler((image.shape[1], image.shape[0]))

    def _run_batch(self, tiles: np.ndarray) -> list[list[np.ndarray]]:
        return list(map(self._run_session, tiles))

    def _run_session(
        self, tile: np.ndarray, strips: np.ndarray = _EMPTY_STRIPS
    ) -> list[np.ndarray]:
        if pad := self.metadata.pad:
            tile = _pad_image(tile, pad.compute_size((tile.shape[1], tile.shape[0])), pad.color)
        size_wh = np.array(tile.shape[1::-1], np.int64)
        canvas_wh = self.metadata.canvas_wh or size_wh + -size_wh % self.metadata.size_divisor
        inputs = {'image': _pad_image(tile, canvas_wh), 'size_wh': size_wh}
        return self.session.run(
            None, inputs | {'line_strips': strips} if self._has_line_head else inputs
        )


def _pad_image(
    image: np.ndarray, size_wh: tuple[int, ...] | np.ndarray, color: tuple[float, ...] = (0, 0, 0)
) -> np.ndarray:
    right, bottom = np.subtract(size_wh, image.shape[1::-1]).tolist()
    return cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=color)
