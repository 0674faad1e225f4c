"""Plot the tokens that AMM keeps, and the warped image of each MVGT view."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from plinspect_mm.engine.model_loading import load_model
from plinspect_mm.engine.model_unwrapping import unwrap_detector
from plinspect_mm.errors import UsageError
from plinspect_mm.models import MGADETR, MVGT
from plinspect_mm.models.detectors.mga_detr import EncoderOutput
from plinspect_mm.models.necks.mvgt import Warper
from plinspect_mm.utils.image_io import add_path_to_errors, read_image

# isort: split
from mmdet.apis import inference_detector

_COLUMN_COUNT = 4
_PANEL_WIDTH, _TITLE_HEIGHT = 4, 0.4  # inches


@torch.no_grad()
def plot_mga_detr(config: Path, checkpoint: str, image_path: Path) -> Figure:
    """Return a figure with one panel per AMM pruning round and one per MVGT view.

    Raises:
        UsageError: The model has neither.
    """
    model = load_model(config, checkpoint, None)
    with add_path_to_errors(image_path):
        image = read_image(image_path)
    detector = unwrap_detector(model)
    inputs, samples = _capture_first_input(model, detector, image)
    pixels = (inputs - inputs.min()) / (inputs.max() - inputs.min()).clamp(min=1e-6)
    encoded = detector.encode(inputs, samples) if isinstance(detector, MGADETR) else None
    round_count = len(encoded.pruning_results) if encoded else 0
    views = [
        view
        for module in model.modules()
        if isinstance(module, MVGT) and module.homographies
        for view in Warper(pixels, module.homographies(), None).warp(pixels)[0]
    ]
    if not (panels := [pixels[0]] * round_count + views):
        raise UsageError(f'{config} has neither an AMMEncoder nor MVGT views')

    row_count = -(-len(panels) // _COLUMN_COUNT)
    row_height = _PANEL_WIDTH * pixels.shape[2] / pixels.shape[3] + _TITLE_HEIGHT
    figure = Figure((_PANEL_WIDTH * _COLUMN_COUNT, row_count * row_height), layout='constrained')
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(row_count, _COLUMN_COUNT, index + 1)
        axes.imshow(panel.permute(1, 2, 0).cpu().numpy().clip(0, 1))
        axes.set_axis_off()
        if encoded and index < round_count:
            _draw_kept_tokens(axes, encoded, index)
        else:
            axes.set_title(f'MVGT view {index - round_count + 1}')
    return figure


def _capture_first_input(model: Any, detector: Any, image: np.ndarray) -> tuple[Any, Any]:
    """Return the detector's (1, 3, H, W) input and its sample: the resized image or first tile."""
    batches: list[dict[str, Any]] = []
    with detector.data_preprocessor.register_forward_hook(
        lambda _module, _inputs, batch: None if batches else batches.append(batch)
    ):
        inference_detector(model, image)
    return batches[0]['inputs'][:1], batches[0]['data_samples'][:1]


def _draw_kept_tokens(axes: Axes, encoded: EncoderOutput, round_index: int) -> None:
    result, tokens = encoded.pruning_results[round_index], encoded.tokens
    keep_indices = result.token_indices[result.keep_mask]
    for color_index, stride in enumerate(tokens.strides.unique().tolist()):
        level_indices = keep_indices[tokens.strides[keep_indices] == stride]
        xs, ys = tokens.centers_xy[level_indices].cpu().numpy().T
        axes.scatter(xs, ys, s=stride / 2, c=f'C{color_index}', label=f'{stride:.0f} px')
    candidate_count = int(result.candidate_mask.sum())
    axes.set_title(f'AMM round {round_index + 1}: {len(keep_indices)} of {candidate_count} tokens')
    if round_index == 0:
        axes.legend(loc='upper right', fontsize='x-small', title='stride')
