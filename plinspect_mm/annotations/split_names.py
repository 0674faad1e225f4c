"""Recognize the directory and file names that denote a split."""

import re
from collections.abc import Iterable

_SPLIT_BY_WORD = {
    **dict.fromkeys(['train', 'training'], 'train'),
    **dict.fromkeys(['val', 'valid', 'validation'], 'val'),
    **dict.fromkeys(['test', 'testing'], 'test'),
}
# Words that may accompany the split's, as in `instances_val2017` and `obj_train_data`.
_GENERIC_WORD = re.compile(
    r'(image|img|label|annotation|anno?|mask|instance|set|dataset|split)s?'
    r'|data|obj|coco|json|yolo|voc|gt|autosplit|(19|20)\d\d'
)


def find_split_names(names: Iterable[str]) -> dict[str, str]:
    """Map the names that denote a split to `train`, `val` or `test`.

    A name with other than generic words, such as `test-flight-3`, denotes a split only if its
    counterpart is among `names`: `pole_test` beside `pole_train`, or `val_night` beside `train`.
    """
    splits, qualifiers = {}, {}
    for name in names:
        words = re.findall(r'[^\W\d_]+|\d+', name.lower())
        found = {_SPLIT_BY_WORD[word] for word in words if word in _SPLIT_BY_WORD}
        if len(found) == 1:
            splits[name] = found.pop()
            qualifiers[name] = tuple(
                word
                for word in words
                if word not in _SPLIT_BY_WORD and not _GENERIC_WORD.fullmatch(word)
            )
    present = {(split, qualifiers[name]) for name, split in splits.items()}
    has_train = 'train' in splits.values()
    qualified_splits = {split for split, qualifier in present if qualifier}

    def denotes_split(name: str, split: str) -> bool:
        others = {'train', 'val', 'test'} - {split}
        return (
            not qualifiers[name]
            or any((other, qualifiers[name]) in present for other in others)
            or (split == 'val' and has_train)
            or qualified_splits >= {'train', 'val'}
        )

    return {name: split for name, split in splits.items() if denotes_split(name, split)}
