"""Choose the model for each kind of finding, and the runtime for each model."""

import shutil
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from plinspect_mm.errors import UsageError
from plinspect_mm.inference.predictor import Predictor
from plinspect_mm.paths import (
    FITTINGS_CHECKPOINT,
    FITTINGS_CONFIG,
    INSULATOR_CHECKPOINT,
    INSULATOR_CONFIG,
    WIRE_CHECKPOINT,
    WIRE_CONFIG,
    WIRE_V1_CONFIG,
)
from plinspect_mm.structures.prediction import KINDS, Kind
from plinspect_mm.utils.cuda import find_cuda_error, get_local_cuda_device
from plinspect_mm.utils.notices import print_notice

_DEFAULT_CONFIGS = {'lines': WIRE_CONFIG, 'fittings': FITTINGS_CONFIG}


def load_predictors(
    kinds: Sequence[Kind] = KINDS,
    *,
    configs: Sequence[Path] = (),
    checkpoints: Sequence[str] = (),
    min_score: float | None = None,
    device: str | None = None,
    thread_count: int = 1,
) -> dict[Kind, Predictor]:
    """Return the predictor for each of `kinds`: the user's model if any, or else the shipped one.

    Args:
        configs: The configs of the `checkpoints` that are not ONNX files, in the same order. If
            there are fewer, each checkpoint takes the first config that it fits, shipped or not.
        checkpoints: PyTorch checkpoints and files from `plinspect export`.
        min_score: Overrides each model's thresholds, unless it is None.
        device: By default a GPU, if one is usable.
        thread_count: For each call of an ONNX model.
    """

    # Each runtime is imported on demand, since PyTorch and MMDetection take seconds.
    def load_onnx(path: Path) -> Predictor:
        from plinspect_mm.inference.onnx_predictor import OnnxPredictor

        return OnnxPredictor(path, min_score, thread_count)

    def load_pytorch(config: Path, checkpoint: str) -> Predictor:
        from plinspect_mm.inference.pytorch_predictor import PyTorchPredictor

        return PyTorchPredictor(config, checkpoint, device, min_score)

    def load_with_first_fit(candidates: Sequence[Path], checkpoint: str) -> tuple[Path, Predictor]:
        errors = []
        for config in candidates:
            try:
                return config, load_pytorch(config, checkpoint)
            except UsageError as error:
                errors.append(error)
        raise errors[0]

    onnx_files = [name for name in checkpoints if Path(name).suffix.lower() == '.onnx']
    pytorch_files = [name for name in checkpoints if name not in onnx_files]
    if onnx_files and not pytorch_files and (configs or device not in (None, 'cpu')):
        raise UsageError('An ONNX file runs on the CPU: omit --config and --device')
    if len(configs) > len(pytorch_files):
        raise UsageError(
            f'Each --config needs its --checkpoint, got {len(configs)} and {len(pytorch_files)}'
        )

    user_models = [(name, load_onnx(Path(name))) for name in onnx_files]
    unused_configs = list(configs)
    for checkpoint in pytorch_files:
        if len(configs) == len(pytorch_files):
            candidates = unused_configs[:1]
        else:
            candidates = [*unused_configs, *_list_shipped_configs(kinds)]
        config, predictor = load_with_first_fit(candidates, checkpoint)
        if config in unused_configs:
            unused_configs.remove(config)
        user_models.append((checkpoint, predictor))
    if unused_configs:
        raise UsageError(f'No --checkpoint fits the config {unused_configs[0]}')

    predictors = _assign_kinds(user_models, kinds)
    should_use_pytorch = cache(lambda: device != 'cpu' and (bool(device) or _has_usable_gpu()))

    def load_shipped(config: Path, weights: Path) -> Predictor:
        if should_use_pytorch():
            return load_pytorch(config, str(weights))
        return load_onnx(weights.with_suffix('.onnx'))

    if 'lines' in kinds and 'lines' not in predictors:
        predictors['lines'] = load_shipped(WIRE_CONFIG, WIRE_CHECKPOINT)
    if 'fittings' in kinds and 'fittings' not in predictors:
        from plinspect_mm.inference.defect_cascade import DefectCascade

        predictors['fittings'] = DefectCascade(
            load_shipped(FITTINGS_CONFIG, FITTINGS_CHECKPOINT),
            load_shipped(INSULATOR_CONFIG, INSULATOR_CHECKPOINT),
        )
    return predictors


def _list_shipped_configs(kinds: Sequence[Kind]) -> list[Path]:
    """Return the configs of the shipped models, those of `kinds` first."""
    default_configs = dict.fromkeys(_DEFAULT_CONFIGS[kind] for kind in (*kinds, *KINDS))
    return [*default_configs, WIRE_V1_CONFIG, INSULATOR_CONFIG]


def _assign_kinds(
    user_models: Sequence[tuple[str, Predictor]], kinds: Sequence[Kind]
) -> dict[Kind, Predictor]:
    """Give each kind to the model that predicts it. A model for that kind alone has priority."""
    predictors: dict[Kind, Predictor] = {}
    for kind in kinds:
        models = [(name, model) for name, model in user_models if kind in model.kinds]
        models.sort(key=lambda item: len(item[1].kinds))
        if len(models) > 1 and models[0][1].kinds == models[1][1].kinds:
            raise UsageError(
                f'{models[0][0]} and {models[1][0]} both predict {kind}: '
                'pass one --checkpoint for each kind'
            )
        if models:
            predictors[kind] = models[0][1]
        for name, _ in models[1:]:
            print_notice(Path(name), f'its {kind} are not reported: {models[0][0]} provides them')
    for name, model in user_models:
        if not set(model.kinds) & set(kinds):
            print_notice(Path(name), f'not used: it predicts {model.kinds[0]}, excluded by --only')
    return predictors


def _has_usable_gpu() -> bool:
    # Without the driver's tool there is no GPU, and importing torch to confirm it takes seconds.
    if not (tool_path := shutil.which('nvidia-smi')):
        return False
    if error := find_cuda_error(get_local_cuda_device()):
        message = f'CUDA is not usable ({error}), so the shipped models run on ONNX Runtime'
        print_notice(Path(tool_path), message)
    return not error
