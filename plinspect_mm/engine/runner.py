"""Build the runner of `train`, `test`, `compare` and `tune`."""

from collections.abc import Mapping
from typing import Any

from mmdet.engine.hooks import DetVisualizationHook
from mmdet.registry import DATASETS, HOOKS, LOOPS, RUNNERS, VISUALIZERS
from mmengine import Config, init_default_scope
from mmengine.hooks import CheckpointHook
from mmengine.runner import IterBasedTrainLoop, Runner
from mmengine.visualization import Visualizer

from plinspect_mm.compat import apply_patches_in_subprocesses
from plinspect_mm.engine.config_loading import get_default_scope, merge_config, resolve_type

_PLUGIN_MODULE = 'plinspect_mm.plugin'


def build_runner(cfg: Config) -> Runner:
    """Build a runner from `complete_config(cfg)`, which is also the config that it dumps."""
    apply_patches_in_subprocesses()
    cfg = complete_config(cfg)
    _release_visualizer(cfg.get('visualizer') or {})
    return RUNNERS.build(cfg) if 'runner_type' in cfg else Runner.from_cfg(cfg)


def complete_config(cfg: Config) -> Config:
    """Return a copy of `cfg` that names the plugin's hooks and training loop.

    `CheckpointHook`, `IterBasedTrainLoop` and a `DetVisualizationHook` that draws become their
    subclasses. A hook that is already in `default_hooks` is kept, and one that is None is left out.
    """
    cfg = merge_config(cfg, {'default_scope': get_default_scope(cfg)})
    init_default_scope(cfg.default_scope)
    _add_plugin_import(cfg)
    _replace_train_loop(cfg)

    cfg.default_hooks = cfg.get('default_hooks') or {}
    hooks = cfg.default_hooks
    hooks.setdefault('checkpoint', dict(type='CheckpointHook', interval=1))
    if hooks.checkpoint and resolve_type(hooks.checkpoint, HOOKS) is CheckpointHook:
        hooks.checkpoint.type = 'AtomicCheckpointHook'
    visualization = hooks.get('visualization') or {}
    if visualization.get('draw') and resolve_type(visualization, HOOKS) is DetVisualizationHook:
        visualization['type'] = 'WireVisualizationHook'

    added_hooks = {
        'checkpoint_match': 'CheckpointMatchHook',
        'validate_on_resume': 'ValidateOnResumeHook',
    }
    # Configs of MMDetection's own datasets may leave `num_classes` at COCO's 80, and still train.
    if _contains_type(cfg.get('train_dataloader'), DATASETS.get('CocoByNameDataset')):
        added_hooks['class_count'] = 'ClassCountHook'
    for name, hook_type in added_hooks.items():
        if name in hooks and hooks[name] is None:
            del hooks[name]
        else:
            hooks.setdefault(name, {})
            hooks[name].setdefault('type', hook_type)
    return cfg


def _release_visualizer(visualizer_cfg: Mapping[str, Any]) -> None:
    """Visualizers are global by name: a second runner would write to the first one's directory."""
    for visualizer_class in {Visualizer, resolve_type(visualizer_cfg, VISUALIZERS) or Visualizer}:
        visualizer_class._instance_dict.pop(visualizer_cfg.get('name', 'visualizer'), None)


def _add_plugin_import(cfg: Config) -> None:
    custom_imports = cfg.get('custom_imports') or {}
    imports = custom_imports.get('imports') or []
    imports = [imports] if isinstance(imports, str) else imports
    if _PLUGIN_MODULE not in imports:
        cfg.custom_imports = {**custom_imports, 'imports': [_PLUGIN_MODULE, *imports]}


def _replace_train_loop(cfg: Config) -> None:
    loop = cfg.get('train_cfg') or {}
    if loop.get('by_epoch') is False or resolve_type(loop, LOOPS) is IterBasedTrainLoop:
        loop.pop('by_epoch', None)
        loop['type'] = 'FastResumeTrainLoop'


def _contains_type(node: Any, dataset_class: type | None) -> bool:
    """Return whether a data loader or dataset config uses `dataset_class`, at any depth."""
    if dataset_class is None or not isinstance(node, Mapping):
        return False
    node_class = resolve_type(node, DATASETS)
    if isinstance(node_class, type) and issubclass(node_class, dataset_class):
        return True
    children = [node.get('dataset'), *node.get('datasets', ())]
    return any(_contains_type(child, dataset_class) for child in children)
