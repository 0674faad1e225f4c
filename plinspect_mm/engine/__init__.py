"""Hooks, a training loop, optimizers and checkpoint loaders, and the runner that uses them."""

# ruff: noqa: E402
from plinspect_mm.compat import apply_patches

apply_patches()  # before any import of mmdet

# isort: split
from plinspect_mm.engine.checkpoint_loaders import register_checkpoint_loaders
from plinspect_mm.engine.checkpoint_validation import CheckpointMismatchError
from plinspect_mm.engine.config_loading import load_config, merge_config
from plinspect_mm.engine.hooks import (
    AtomicCheckpointHook,
    BFloat16Hook,
    CheckpointMatchHook,
    ClassCountHook,
    FeatureCacheHook,
    FineTuningHook,
    HardExampleMiningHook,
    StartingScoreHook,
    ValidateOnResumeHook,
    WireVisualizationHook,
)
from plinspect_mm.engine.initializers import DiracInit
from plinspect_mm.engine.loops import FastResumeTrainLoop
from plinspect_mm.engine.model_loading import load_model
from plinspect_mm.engine.model_unwrapping import unwrap_detector
from plinspect_mm.engine.optimizers import build_muon
from plinspect_mm.engine.runner import build_runner

register_checkpoint_loaders()

__all__ = [
    'AtomicCheckpointHook',
    'BFloat16Hook',
    'CheckpointMatchHook',
    'CheckpointMismatchError',
    'ClassCountHook',
    'DiracInit',
    'FastResumeTrainLoop',
    'FeatureCacheHook',
    'FineTuningHook',
    'HardExampleMiningHook',
    'StartingScoreHook',
    'ValidateOnResumeHook',
    'WireVisualizationHook',
    'build_muon',
    'build_runner',
    'load_config',
    'load_model',
    'merge_config',
    'unwrap_detector',
]
