"""Describe the models, thresholds and dates of a directory's results, for its reports."""

from collections.abc import Collection, Mapping
from typing import Any

from plinspect_mm.structures.class_names import select_defect_classes
from plinspect_mm.structures.findings import ImageFindings, list_models
from plinspect_mm.structures.prediction import MIN_FITTING_SCORE
from plinspect_mm.utils.notices import format_count

_MODEL_TITLES = {'lines': 'Wire model', 'fittings': 'Fittings model'}


def describe_run(images: Collection[ImageFindings]) -> dict[str, Any]:
    """Return `dates`, a list of phrases, and `models`, a list of a title with its lines of text."""
    models = list_models(images)
    dates = {
        'Captured': {image.record.get('capture_time', '')[:10] for image in images} - {''},
        'Inspected': {model['date'] for model in models},
    }
    descriptions = [(_MODEL_TITLES[model['kind']], _describe_model(model)) for model in models]
    if unknown_count := sum(not image.record.get('models') for image in images):
        descriptions.append(('Model', [f'Not recorded for {format_count(unknown_count, "image")}']))
    return {
        'dates': [f'{verb} {_format_range(days)}' for verb, days in dates.items() if days],
        'models': descriptions,
    }


def _format_range(values: Collection[str]) -> str:
    return ' to '.join(dict.fromkeys((min(values), max(values))))


def _describe_model(model: dict[str, Any]) -> list[str]:
    threshold = f'Minimum score: {_format_min_score(model)}'
    if 'pixel_threshold' in model:
        threshold += f'. Pixel threshold: {model["pixel_threshold"]:g}'
    image_count = format_count(model['image_count'], 'image')
    lines = [f'{model["name"]}, run on {model["date"]} ({image_count})', threshold]
    if 'defect_classes' in model:
        names = select_defect_classes(model['classes'], model['defect_classes'])
        lines.append(f'Defect classes: {", ".join(names) or "none"}')
    return lines


def _format_min_score(model: dict[str, Any]) -> str:
    if not isinstance(min_score := model['min_score'], Mapping):
        return f'{min_score:g}'
    names = model['classes']
    return ', '.join(f'{name} {min_score.get(name, MIN_FITTING_SCORE):g}' for name in names)
