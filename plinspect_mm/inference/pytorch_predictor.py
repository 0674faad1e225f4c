"""Run an MMDetection config and checkpoint with PyTorch."""

from pathlib import Path
from typing import override

import plinspect_mm.plugin  # noqa: F401

# isort: split
import numpy as np
from mmdet.structures import DetDataSample

from plinspect_mm.engine.model_loading import load_model
from plinspect_mm.inference.model_runner import ModelRunner
from plinspect_mm.inference.post_processing import PostProcessor
from plinspect_mm.inference.predictor import Predictor
from plinspect_mm.models.post_processors.cdgfa import CDGFA
from plinspect_mm.structures.class_names import is_wire_name, parse_defect_classes
from plinspect_mm.structures.prediction import (
    KINDS,
    MIN_FITTING_SCORE,
    Detection,
    Kind,
    Prediction,
)
from plinspect_mm.structures.wire_maps import get_wire_scores, select_wire_labels
from plinspect_mm.utils.hashing import hash_bytes, hash_values

_PROBE_SHAPE = (64, 64, 3)


class PyTorchPredictor(Predictor):
    """Reports the masks of a model's wire classes as lines, and its other classes as fittings.

    The config's `CDGFA` post-processor selects the wire classes. Without one, their names do.

    Args:
        device: By default a GPU, if one is usable.
        min_score: Overrides the thresholds in the config, unless it is None.
    """

    def __init__(
        self, config: Path, checkpoint: str, device: str | None, min_score: float | None
    ) -> None:
        self.model = load_model(config, checkpoint, device)
        self.name, self.classes = Path(checkpoint).name, self.model.dataset_meta['classes']
        self._run_model = ModelRunner(self.model)

        cdgfa = getattr(self.model, 'post_processor', None)
        if has_cdgfa := isinstance(cdgfa, CDGFA):
            if type(cdgfa) is CDGFA:  # a subclass may compute something else, so it stays
                self.model.post_processor = None
        else:
            labels = [label for label, name in enumerate(self.classes) if is_wire_name(name)]
            cdgfa = CDGFA(wire_labels=labels)
        assert cdgfa is not None
        self._wire_labels = cdgfa.wire_labels
        min_fitting_score = self.model.cfg.get('min_fitting_score', MIN_FITTING_SCORE)
        defect_classes = parse_defect_classes(self.model.cfg.get('defect_classes'))
        post_processor = PostProcessor(cdgfa.settings, min_fitting_score, defect_classes)
        self.post_processor = post_processor.override_min_score(min_score)
        cdgfa.settings = self.post_processor.cdgfa
        self.kinds = self._infer_kinds(has_cdgfa)

    @override
    def hash_model(self) -> str:
        cfg, tensors = self.model.cfg, self.model.state_dict().values()
        weight_hashes = [hash_bytes(tensor.cpu().numpy().tobytes()) for tensor in tensors]
        return hash_values(cfg.model, cfg.test_dataloader.dataset, self.classes, weight_hashes)

    @override
    def predict(self, image: np.ndarray) -> Prediction:
        sample = self._run_model(image)
        if 'lines' not in self.kinds:
            return Prediction(fittings=self._get_fittings(sample))
        fittings = self._get_fittings(sample) if 'fittings' in self.kinds else []
        if 'pred_lines' in sample:  # from a custom post-processor
            mask = sample.pred_wire_map.mask[0].cpu().numpy()
            return Prediction(mask=mask, lines=sample.pred_lines, fittings=fittings)
        threshold = self.post_processor.cdgfa.threshold
        wire_scores = get_wire_scores(sample, threshold, self._wire_labels)
        return Prediction(
            wire_scores=wire_scores, fittings=fittings, line_verifier=sample.get('line_verifier')
        )

    def _infer_kinds(self, has_cdgfa: bool) -> tuple[Kind, ...]:
        if not has_cdgfa:
            if not self._wire_labels and self.model.with_bbox:
                return ('fittings',)
            # Only an output shows whether an arbitrary detector predicts masks.
            sample = self._run_model(np.zeros(_PROBE_SHAPE, np.uint8))
            if 'scores' in sample.get('pred_wire_map', ()):
                return ('lines',)
            if not self._wire_labels or 'masks' not in sample.get('pred_instances', ()):
                return ('fittings',)
        labels = set(range(len(self.classes)))
        return ('lines',) if self._wire_labels is None or labels <= {*self._wire_labels} else KINDS

    def _get_fittings(self, sample: DetDataSample) -> list[Detection]:
        if 'pred_instances' not in sample:
            return []
        instances = sample.pred_instances
        fields = [instances[name].cpu() for name in ('bboxes', 'scores', 'labels')]
        if 'lines' in self.kinds:
            is_fitting = ~select_wire_labels(instances.labels, self._wire_labels)
            fields = [values[is_fitting] for values in fields]
        return self._build_detections(*fields)
