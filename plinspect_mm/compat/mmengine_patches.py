"""Patches to MMEngine's package lookup, config bases and `save_best` rules."""

import importlib.util
import pkgutil
from pathlib import Path

import mmengine.config.config
import mmengine.hub.hub
import mmengine.utils
from mmengine import Config
from mmengine.hooks import CheckpointHook

from plinspect_mm.paths import CONFIG_DIR

_BASE_PREFIX = 'plinspect_mm::'


def restore_find_loader() -> None:
    """Restore `pkgutil.find_loader`, which Python 3.14 removed and MMEngine and mmcv call."""

    def find_loader(name: str) -> object:
        spec = importlib.util.find_spec(name)
        return spec and spec.loader

    vars(pkgutil).setdefault('find_loader', find_loader)


def patch_package_lookup() -> None:
    """Resolve `mmdet::` bases with importlib: setuptools no longer has `pkg_resources`."""

    def is_installed(package: str) -> bool:
        return importlib.util.find_spec(package) is not None

    def get_installed_path(package: str) -> str:
        spec = importlib.util.find_spec(package)
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError(f'{package} is not installed')
        return str(Path(spec.origin).parent)

    # Each of these modules holds its own reference to the functions.
    for module in (
        mmengine.utils,
        mmengine.utils.package_utils,
        mmengine.config.config,
        mmengine.hub.hub,
    ):
        vars(module).update(is_installed=is_installed, get_installed_path=get_installed_path)


def patch_config_base_lookup() -> None:
    """Resolve `plinspect_mm::` bases. MMEngine's table of `package::` prefixes is fixed."""
    upstream_get_cfg_path = Config._get_cfg_path

    def get_cfg_path(cfg_path: str, filename: str) -> tuple[str, str | None]:
        if cfg_path.startswith(_BASE_PREFIX):
            # The scope is None because the plugin registers into MMDetection's registries.
            return str(CONFIG_DIR / cfg_path.removeprefix(_BASE_PREFIX)), None
        return upstream_get_cfg_path(cfg_path, filename)

    Config._get_cfg_path = staticmethod(get_cfg_path)


def add_wire_metric_rules() -> None:
    """Add the wire metrics to the names from which `save_best` infers its `rule`."""
    greater_keys = ['DSC', 'TPR', 'IoU', 'correctness', 'completeness', 'quality', 'recall', 'F1']
    CheckpointHook._default_greater_keys += greater_keys
    CheckpointHook._default_less_keys += ['FDR']
