"""Apply the process-wide patches that MMDetection 3.3 needs on current Python and PyTorch."""

import functools
import multiprocessing
from collections.abc import Callable

from plinspect_mm.compat import (
    checkpoint_safety,
    cpu_distributed,
    mmcv_extension,
    mmdet_patches,
    mmengine_patches,
)


@functools.cache
def apply_patches() -> None:
    """Apply the patches, once. This must run before anything imports `mmcv.ops`."""
    mmengine_patches.restore_find_loader()
    mmengine_patches.patch_package_lookup()
    mmengine_patches.patch_config_base_lookup()
    mmengine_patches.add_wire_metric_rules()
    mmcv_extension.install_fallback_extension()
    mmdet_patches.patch_test_pipeline_copy()
    mmdet_patches.patch_inferencer_loader_lookup()
    mmdet_patches.patch_ssd_head()
    cpu_distributed.patch_cpu_launchers()
    checkpoint_safety.restrict_url_loader()
    checkpoint_safety.disable_stored_configs()


class _PatchOnUnpickle:
    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        return apply_patches, ()


def apply_patches_in_subprocesses() -> None:
    """Make each process that `multiprocessing` spawns from now on apply the patches first.

    A spawned data loader worker imports `mmcv.ops` as it unpickles its dataset, before any
    `worker_init_fn` runs. A child process unpickles the inherited `_config` before its arguments.
    """
    vars(multiprocessing.current_process())['_config']['plinspect_mm'] = _PatchOnUnpickle()
