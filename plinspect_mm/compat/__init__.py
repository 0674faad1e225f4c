"""Every patch to MMEngine, mmcv, MMDetection and timm. Importing this checks their versions."""

from plinspect_mm.compat.versions import check_versions

check_versions()  # first, since the patches import private API

from plinspect_mm.compat.patches import apply_patches, apply_patches_in_subprocesses  # noqa: E402

__all__ = ['apply_patches', 'apply_patches_in_subprocesses']
