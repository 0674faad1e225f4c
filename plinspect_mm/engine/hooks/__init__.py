"""Registered hooks."""

from plinspect_mm.engine.hooks.atomic_checkpoint_hook import AtomicCheckpointHook
from plinspect_mm.engine.hooks.bfloat16_hook import BFloat16Hook
from plinspect_mm.engine.hooks.checkpoint_match_hook import CheckpointMatchHook
from plinspect_mm.engine.hooks.class_count_hook import ClassCountHook
from plinspect_mm.engine.hooks.feature_cache_hook import FeatureCacheHook
from plinspect_mm.engine.hooks.fine_tuning_hook import FineTuningHook
from plinspect_mm.engine.hooks.hard_example_mining_hook import HardExampleMiningHook
from plinspect_mm.engine.hooks.starting_score_hook import StartingScoreHook
from plinspect_mm.engine.hooks.validate_on_resume_hook import ValidateOnResumeHook
from plinspect_mm.engine.hooks.wire_visualization_hook import WireVisualizationHook

__all__ = [
    'AtomicCheckpointHook',
    'BFloat16Hook',
    'CheckpointMatchHook',
    'ClassCountHook',
    'FeatureCacheHook',
    'FineTuningHook',
    'HardExampleMiningHook',
    'StartingScoreHook',
    'ValidateOnResumeHook',
    'WireVisualizationHook',
]
