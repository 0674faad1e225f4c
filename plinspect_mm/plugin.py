"""The module to name in `custom_imports`. It applies the patches and registers every class."""

import plinspect_mm.datasets
import plinspect_mm.engine
import plinspect_mm.evaluation.metrics
import plinspect_mm.models  # noqa: F401
