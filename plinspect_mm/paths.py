"""The locations of the shipped configs and weights, and of MMDetection's tools."""

from importlib.util import find_spec
from os import PathLike
from pathlib import Path

type AnyPath = str | PathLike[str]

PACKAGE_DIR = Path(__file__).parent

# A wheel carries the configs inside the package; a checkout has them beside it.
CONFIG_DIR = PACKAGE_DIR / 'configs'
if not CONFIG_DIR.is_dir():
    CONFIG_DIR = PACKAGE_DIR.parent / 'configs'

WIRE_CONFIG = CONFIG_DIR / 'power_line' / 'wire-net-v2.py'
WIRE_CHECKPOINT = PACKAGE_DIR / 'weights' / 'wire-net-v2.pth'
WIRE_V1_CONFIG = CONFIG_DIR / 'power_line' / 'wire-net.py'
WIRE_V1_CHECKPOINT = PACKAGE_DIR / 'weights' / 'wire-net.pth'
FITTINGS_CONFIG = CONFIG_DIR / 'fittings' / 'fittings-net.py'
FITTINGS_CHECKPOINT = PACKAGE_DIR / 'weights' / 'fittings-net.pth'
INSULATOR_CONFIG = CONFIG_DIR / 'fittings' / 'insulator-net.py'
INSULATOR_CHECKPOINT = PACKAGE_DIR / 'weights' / 'insulator-net.pth'


def find_upstream_tools() -> dict[str, Path]:
    """Return the scripts in MMDetection's wheel by name, without importing it."""
    spec = find_spec('mmdet')
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError('mmdet is not installed')
    tool_directory = Path(spec.origin).parent / '.mim' / 'tools'
    # Of two scripts with one name, the deeper one is a variant for tracking.
    paths = sorted(tool_directory.rglob('*.py'), key=lambda path: -len(path.parts))
    return {path.stem: path for path in paths}
