"""Config comparison, profiling, hyperparameter search, and running MMDetection's tools."""

import plinspect_mm.plugin  # noqa: F401
