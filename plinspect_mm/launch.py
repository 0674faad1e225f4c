"""Run one of MMDetection's tools with the plugin loaded first.

python -m plinspect_mm.launch NAME|PATH/TO/SCRIPT.py ARGUMENTS...
"""

import sys
from collections.abc import Sequence
from pathlib import Path

from plinspect_mm import cli
from plinspect_mm.errors import UsageError
from plinspect_mm.paths import find_upstream_tools


def _launch_tool(name: str, arguments: Sequence[str]) -> int:
    tools = find_upstream_tools()
    script = tools.get(name) or (Path(name) if Path(name).is_file() else None)
    if script is None:
        raise UsageError(
            f'Expected the path of a script or the name of an MMDetection tool, got {name!r}. '
            f'The tools are: {", ".join(sorted(tools))}'
        )

    from plinspect_mm.experiments.upstream_tools import run_tool

    run_tool(script.resolve(), arguments)
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    """Run the tool that the first argument names, and return the exit status."""
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ['']
    if name in ('train', 'test'):
        return cli.main([name, *arguments])
    if name in ('-h', '--help'):
        print(f'{__doc__}\nThe tools are: {", ".join(sorted(find_upstream_tools()))}')
        return 0
    return cli.report_errors(lambda: _launch_tool(name, arguments))


if __name__ == '__main__':
    raise SystemExit(main())
