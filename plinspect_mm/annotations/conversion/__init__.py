"""Turn annotations into a dataset with a config: the implementation of `convert`."""

from plinspect_mm.annotations.conversion.model_selection import ModelChoice, find_config
from plinspect_mm.annotations.conversion.options import ConversionOptions
from plinspect_mm.annotations.conversion.output_directory import find_previous_files, publish_files
from plinspect_mm.annotations.conversion.pipeline import stage_dataset
from plinspect_mm.annotations.conversion.summary import Conversion

__all__ = [
    'Conversion',
    'ConversionOptions',
    'ModelChoice',
    'find_config',
    'find_previous_files',
    'publish_files',
    'stage_dataset',
]
