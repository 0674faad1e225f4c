"""`plinspect export`: write a config and its checkpoint as one ONNX file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plinspect_mm.apis.path_checks import AnyPath, check_checkpoint_path, check_config_path
from plinspect_mm.deploy import SIZE_DIVISOR, OnnxMetadata, PadRule, ResizeRule
from plinspect_mm.errors import UsageError
from plinspect_mm.utils.atomic_write import write_atomically

if TYPE_CHECKING:
    from plinspect_mm.deploy import OnnxWrapper
    from plinspect_mm.inference import PyTorchPredictor

_RESIZE_TRANSFORMS = ('Resize', 'ResizeToFit', 'ResizeToWireScale')


@dataclass(frozen=True)
class ExportSummary:
    """The result of `export`. Its string is the command's output."""

    path: Path
    failed = ()

    def __str__(self) -> str:
        megabytes = self.path.stat().st_size / 1e6
        return f'{self.path}, {megabytes:.1f} MB. Pass it to `plinspect run` as --checkpoint'


def export(
    config: AnyPath,
    checkpoint: AnyPath,
    out: AnyPath,
    *,
    size: tuple[int, int] | None = None,
    half_weights: bool = False,
) -> ExportSummary:
    """Write a model, with its pre- and post-processing settings, as an ONNX file.

    Args:
        out: The ONNX file to write.
        size: For an untiled MGA-DETR, the width and height of the largest image after resizing.
        half_weights: Store the weights as float16, which halves the file. They run as float32.
    """
    path = Path(out)
    if path.suffix.lower() != '.onnx':
        raise UsageError(f'--out must be a file name such as model.onnx, got {path}')
    config_path, checkpoint = check_config_path(config), check_checkpoint_path(checkpoint)
    # Imported here, because the `apis` package must import without torch.
    from plinspect_mm.deploy.exporter import export_onnx
    from plinspect_mm.deploy.wrappers import build_wrapper
    from plinspect_mm.engine.model_unwrapping import unwrap_detector
    from plinspect_mm.inference.pytorch_predictor import PyTorchPredictor

    predictor = PyTorchPredictor(config_path, checkpoint, 'cpu', None)
    wrapper = build_wrapper(unwrap_detector(predictor.model)).eval()
    model = export_onnx(wrapper, _build_metadata(predictor, wrapper, size), half_weights)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(model.SerializeToString())
    return ExportSummary(path)


def _build_metadata(
    predictor: PyTorchPredictor, wrapper: OnnxWrapper, size_wh: tuple[int, int] | None
) -> OnnxMetadata:
    resize, pad = _parse_test_pipeline(predictor.model.cfg)
    tiler = getattr(predictor.model, 'tiler', None)
    if size_wh and (wrapper.has_dynamic_size or tiler):
        raise UsageError('--size applies only to an untiled MGA-DETR')
    if size_wh and min(size_wh) < SIZE_DIVISOR:
        raise UsageError(f'--size must be at least {SIZE_DIVISOR} on each side, got {size_wh}')
    canvas_wh = None
    if not wrapper.has_dynamic_size:
        canvas_wh = tuple(tiler.size_wh if tiler else size_wh or sorted(resize.scale, reverse=True))
        if not canvas_wh:
            raise UsageError('The test pipeline does not resize: pass the largest image as --size')
    post_processor = predictor.post_processor
    cdgfa = post_processor.cdgfa if 'wire_scores' in wrapper.output_names else None
    return OnnxMetadata(
        classes=tuple(predictor.classes),
        resize=resize,
        tiler=tiler,
        canvas_wh=canvas_wh,
        min_score=cdgfa.min_score if cdgfa else post_processor.min_fitting_score,
        cdgfa=cdgfa,
        defect_classes=post_processor.defect_classes,
        # The tiler crops the pipeline's padding, and a fixed canvas is padded and masked instead.
        pad=None if tiler or canvas_wh else pad,
        size_divisor=wrapper.size_divisor,
    )


def _parse_test_pipeline(cfg: Any) -> tuple[ResizeRule, PadRule | None]:
    from mmdet.utils import get_test_pipeline_cfg

    resize, pad = ResizeRule(), None
    for transform in get_test_pipeline_cfg(cfg):
        # In a pure-Python config, `type` is the class itself.
        name = getattr(transform['type'], '__name__', transform['type']).rpartition('.')[2]
        keeps_ratio = transform.get('keep_ratio', name != 'Resize')
        if name in _RESIZE_TRANSFORMS and keeps_ratio and not (resize.type or pad):
            resize = ResizeRule(name, tuple(transform.get('scale', ())))
        elif name == 'Pad' and transform.get('padding_mode', 'constant') == 'constant' and not pad:
            pad = _parse_pad(transform)
        elif not name.startswith(('Load', 'Pack')):
            raise UsageError(
                f'Cannot export the transform {name}: the test pipeline may contain only one '
                'resize, which must keep the aspect ratio, and then one constant Pad'
            )
    return resize, pad


def _parse_pad(transform: Any) -> PadRule:
    value = transform.get('pad_val', 0)
    color = value.get('img', 0) if isinstance(value, dict) else value
    return PadRule(
        tuple(color) if isinstance(color, Sequence) else (color,) * 3,
        tuple(transform.get('size') or (0, 0)),
        transform.get('pad_to_square', False),
        transform.get('size_divisor') or 1,
    )
