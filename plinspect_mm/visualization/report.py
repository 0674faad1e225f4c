"""Assemble the report page: one HTML file with its styles, script and data inline."""

import base64
import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from importlib.resources import files
from string import Template
from typing import Any

from plinspect_mm.visualization.colors import DEFECT_COLOR, FITTING_COLOR, WIRE_COLORS

_STYLES = ('theme', 'layout', 'cards', 'map', 'viewer')
# Browsers load no module from file://, so the modules are concatenated, each after its imports.
_SCRIPTS = (
    'dom', 'format', 'store', 'api', 'pager', 'viewport', 'marks', 'editor', 'viewer', 'shortcuts',
    'summary', 'defects', 'queue', 'gallery', 'map', 'main',
)  # fmt: skip
_IMPORT_STATEMENT = re.compile(r'^import [^;]+;\n', re.MULTILINE)


def encode_report_page(data: Mapping[str, Any]) -> bytes:
    """Return the page that shows `data`, the result of `build_page_data`."""
    modules = (read_page_file(f'scripts/{name}.js') for name in _SCRIPTS)
    script = _IMPORT_STATEMENT.sub('', '\n'.join(modules))
    colors = {'defect': DEFECT_COLOR, 'fitting': FITTING_COLOR, 'wires': WIRE_COLORS}
    data_json = json.dumps({**data, 'colors': colors}, separators=(',', ':'))
    page = Template(read_page_file('report.html')).substitute(
        styles=read_styles(_STYLES),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=data_json.replace('<', r'\u003c'),  # so that no name can close the element
    )
    return page.encode()


def read_styles(names: Iterable[str]) -> str:
    """Return the concatenation of the style sheets `page/styles/NAME.css`."""
    return '\n'.join(read_page_file(f'styles/{name}.css') for name in names)


def read_page_file(name: str) -> str:
    """Return the text of the file `name` in the package's `page` directory."""
    return files(__package__).joinpath('page', name).read_text('utf-8')
