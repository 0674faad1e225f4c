"""The post-processing of every predictor: CDGFA and score thresholds."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from plinspect_mm.geometry.cdgfa import FitSettings, fit_wires
from plinspect_mm.structures.class_names import DEFAULT_DEFECT_CLASSES
from plinspect_mm.structures.prediction import (
    MIN_FITTING_SCORE,
    Kind,
    Prediction,
    ScoreThreshold,
    compute_uncertainty,
)


@dataclass(frozen=True)
class PostProcessor:
    """Fits lines to wire scores with `cdgfa`, and drops fittings under `min_fitting_score`.

    `defect_classes` is only passed on to the records.
    """

    cdgfa: FitSettings = field(default_factory=FitSettings)
    min_fitting_score: ScoreThreshold = MIN_FITTING_SCORE
    defect_classes: tuple[str, ...] = DEFAULT_DEFECT_CLASSES

    def override_min_score(self, min_score: float | None) -> Self:
        """Return a copy with one threshold for lines and fittings, unless `min_score` is None."""
        if min_score is None:
            return self
        cdgfa = replace(self.cdgfa, min_score=min_score)
        return replace(self, cdgfa=cdgfa, min_fitting_score=min_score)

    def describe_settings(self, kind: Kind) -> dict[str, Any]:
        """Return the settings for `kind` that a record stores under `models`."""
        if kind == 'lines':
            return {'min_score': self.cdgfa.min_score, 'pixel_threshold': self.cdgfa.threshold}
        return {'min_score': self.min_fitting_score, 'defect_classes': list(self.defect_classes)}

    def __call__(
        self, prediction: Prediction, image_wh: tuple[int, int] | None = None
    ) -> Prediction:
        """Post-process `prediction`. `image_wh` defaults to the size of its wire scores."""
        fittings = [
            fitting
            for fitting in prediction.fittings
            if fitting.meets_threshold(self.min_fitting_score)
        ]
        scores = [(fitting.label, fitting.score) for fitting in prediction.fittings]
        uncertainty = compute_uncertainty(scores, self.min_fitting_score)
        if prediction.wire_scores is None:
            return replace(prediction, fittings=fittings, uncertainty=uncertainty)
        fit = fit_wires(
            prediction.wire_scores,
            output_wh=image_wh,
            verify=prediction.line_verifier,
            **asdict(self.cdgfa),
        )
        return Prediction(
            mask=fit.mask, lines=fit.lines, fittings=fittings, uncertainty=uncertainty
        )
