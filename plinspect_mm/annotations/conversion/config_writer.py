"""Write a config of a converted dataset."""

from collections.abc import Sequence

from plinspect_mm.annotations.conversion.model_selection import ModelChoice
from plinspect_mm.paths import CONFIG_DIR

_TEMPLATE = '''\
# Train with `plinspect train` and this file. It can be moved together with its directory.
_base_ = [
    'plinspect_mm::{base}',
    'plinspect_mm::finetune/_base_/dataset.py',
]

class_names = {class_names}
_base_.pop('set_dataset')(
    _base_,
    class_names=class_names,
    data_root="""{{{{fileDirname}}}}/""",
    train_file='{train_file}',
    val_file='{val_file}',{optional_lines}
)

# Settings below this line override those of the base config.
'''


def format_config(
    model: ModelChoice, tile_wh: tuple[int, int] | None, val_split: str, train_count: int = 0
) -> str:
    """Return the text of a config that trains `model` on the dataset in the config's directory.

    Args:
        tile_wh: The size of the dataset's tiles, if it has any.
        val_split: The split to validate and test on.
        train_count: The number of training images, or of tiles if there are any.
    """
    finetune_base = f'finetune/{model.config.rpartition("/")[2]}'
    whole_directory = 'annotations/whole' if tile_wh else 'annotations'
    # The wire configs sample their own crops from whole images.
    trains_on_tiles = tile_wh and not model.finds_wires
    arguments = [f'tile_size={tile_wh}'] if trains_on_tiles else []
    if train_count and not model.finds_wires:
        arguments.append(f'train_count={train_count}')
    if model.absent_classes:
        arguments.append(f'absent_classes={_format_names(model.absent_classes)}')
    return _TEMPLATE.format(
        base=finetune_base if (CONFIG_DIR / finetune_base).is_file() else model.config,
        class_names=_format_names(model.classes),
        train_file=f'{"annotations" if trains_on_tiles else whole_directory}/train.json',
        val_file=f'{whole_directory}/{val_split}.json',
        optional_lines=''.join(f'\n    {argument},' for argument in arguments),
    )


def _format_names(names: Sequence[str]) -> str:
    """Return a tuple literal without braces, since MMEngine expands `{{...}}` even in strings."""
    return repr(tuple(names)).replace('{', r'\x7b')
