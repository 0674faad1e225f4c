"""The same as `plinspect test`. See `--help`."""

import sys

from plinspect_mm.cli import main

if __name__ == '__main__':
    raise SystemExit(main(['test', *sys.argv[1:]]))
