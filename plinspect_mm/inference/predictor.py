"""The interface of the ONNX and PyTorch predictors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from plinspect_mm.inference.post_processing import PostProcessor
from plinspect_mm.structures.prediction import Detection, Kind, Prediction
from plinspect_mm.utils.hashing import hash_values


class Predictor(ABC):
    """A model and its post-processing. Threads may share an instance.

    Attributes:
        name: The name of the model's file, for reports.
        classes: The class name of each label index.
        kinds: The kinds of finding that the model predicts.
        post_processor: Applied to the result of `predict` when the instance is called.
    """

    name: str
    classes: Sequence[str]
    kinds: tuple[Kind, ...]
    post_processor: PostProcessor

    @abstractmethod
    def predict(self, image: np.ndarray) -> Prediction:
        """Return the wire scores and unfiltered detections of an (H, W, 3) uint8 BGR image.

        The scores may be at the network's resolution instead of the image's.
        """

    @abstractmethod
    def hash_model(self) -> str:
        """Return a hash of the weights and of all settings that affect `predict`."""

    def __call__(self, image: np.ndarray) -> Prediction:
        """Return the post-processed findings in an (H, W, 3) uint8 BGR image."""
        return self.post_processor(self.predict(image), (image.shape[1], image.shape[0]))

    def compute_fingerprint(self) -> str:
        """Return a hash that changes with anything that changes the findings."""
        return hash_values(self.hash_model(), self.post_processor)

    def describe_model(self, kind: Kind) -> dict[str, Any]:
        """Return the name and the settings for `kind` that a record stores under `models`."""
        classes = {'classes': list(self.classes)} if kind == 'fittings' else {}
        return {'name': self.name, **classes, **self.post_processor.describe_settings(kind)}

    def _build_detections(self, boxes_xyxy: Any, scores: Any, labels: Any) -> list[Detection]:
        """Convert (N, 4), (N,) and (N,) arrays or tensors."""
        rows = zip(boxes_xyxy.tolist(), scores.tolist(), labels.tolist(), strict=True)
        return [Detection(tuple(box), self.classes[label], score) for box, score, label in rows]
