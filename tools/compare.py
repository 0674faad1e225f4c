"""The same as `plinspect compare`. See `--help`."""

import sys

from plinspect_mm.cli import main

if __name__ == '__main__':
    raise SystemExit(main(['compare', *sys.argv[1:]]))
