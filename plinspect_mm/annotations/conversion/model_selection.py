"""Choose the shipped configs that suit a set of annotations, and the classes that each learns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from plinspect_mm.annotations.annotated_image import AnnotatedImage
from plinspect_mm.annotations.classes import group_by_class, is_line_class
from plinspect_mm.errors import UsageError
from plinspect_mm.paths import CONFIG_DIR, FITTINGS_CONFIG, WIRE_CONFIG
from plinspect_mm.structures.class_names import normalize_class_name

_WIRE_DIRECTORY = 'power_line/'
_DEFAULT_WIRE_CONFIG = WIRE_CONFIG.relative_to(CONFIG_DIR).as_posix()
_DEFAULT_BOX_CONFIG = FITTINGS_CONFIG.relative_to(CONFIG_DIR).as_posix()


@dataclass(frozen=True)
class ModelChoice:
    """A model to train on a converted dataset.

    Attributes:
        config: Its path relative to `configs/`.
        classes: The annotated classes that it learns.
        file_name: The name of its config in the output directory.
        absent_classes: Other classes, which the images are known not to show.
    """

    config: str
    classes: list[str]
    reason: str
    file_name: str = 'config.py'
    absent_classes: Sequence[str] = ()

    @property
    def finds_wires(self) -> bool:
        return self.config.startswith(_WIRE_DIRECTORY)


def list_trainable_configs() -> list[str]:
    """Return the values of `--model`, as paths relative to `configs/`."""
    paths = [path.relative_to(CONFIG_DIR) for path in sorted(CONFIG_DIR.rglob('*.py'))]
    return [
        path.as_posix()
        for path in paths
        if path.parts[0] not in ('_base_', 'finetune') and path.stem != 'lsd'
    ]


def find_config(name: str) -> str:
    """Return the trainable config whose path ends in `name`, with or without `.py`."""
    paths = list_trainable_configs()
    for path in paths:
        if f'/configs/{path}'.endswith(f'/{name.removesuffix(".py")}.py'):
            return path
    examples = [path.split('/')[1].removesuffix('.py') for path in paths if path.count('/') == 1]
    raise UsageError(f'--model {name} is no shipped config. Try one of {", ".join(examples)}')


def choose_models(
    images: Sequence[AnnotatedImage], config: str | None, absent_classes: Iterable[str] = ()
) -> list[ModelChoice]:
    """Choose the classes for `config` or, if it is None, a config for each kind of annotation.

    Args:
        absent_classes: Classes that were looked for in every image. Those without an annotation
            are negatives, whereas any other unannotated class may be present.

    Returns:
        One or two models. The first, which has the most objects, is written to `config.py`.
    """
    labels = group_by_class(images)
    line_classes = [name for name in labels if is_line_class(labels[name])]
    if config and config.startswith(_WIRE_DIRECTORY):
        mask_classes = [name for name in labels if all(x.kind != 'box' for x in labels[name])]
        if not mask_classes:
            raise UsageError(f'{config} learns from polygons or lines, and the labels have boxes')
        return [ModelChoice(config, line_classes or mask_classes, 'selected by --model')]

    annotated = set(map(normalize_class_name, labels))
    absent = sorted({x for x in absent_classes if normalize_class_name(x) not in annotated})
    if config:
        return [ModelChoice(config, list(labels), 'selected by --model', absent_classes=absent)]
    wires = ModelChoice(_DEFAULT_WIRE_CONFIG, line_classes, 'they are lines', 'config-wires.py')
    fittings = ModelChoice(
        _DEFAULT_BOX_CONFIG,
        [name for name in labels if name not in line_classes],
        'they are boxes or compact shapes',
        'config-fittings.py',
        absent,
    )
    first, *others = sorted(
        (model for model in (wires, fittings) if model.classes),
        key=lambda model: -sum(len(labels[name]) for name in model.classes),
    )
    return [replace(first, file_name='config.py'), *others]
