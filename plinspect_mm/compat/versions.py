"""The versions of the OpenMMLab packages that the patches are written for."""

from importlib import import_module

from packaging.specifiers import SpecifierSet
from packaging.version import Version

# The same ranges as in pyproject.toml. mmdet is last, since it asserts on the other two.
SUPPORTED_VERSIONS = {'mmengine': '>=0.10.7,<0.11', 'mmcv': '>=2.1,<2.2', 'mmdet': '>=3.3,<3.4'}


def check_versions() -> None:
    """Raise ImportError if an installed package is outside its range in `SUPPORTED_VERSIONS`."""
    for package, specifier in SUPPORTED_VERSIONS.items():
        version = import_module(package).__version__
        if Version(version).base_version not in SpecifierSet(specifier):
            raise ImportError(f'plinspect_mm requires {package}{specifier}, got {version}')
