"""The same as `plinspect train`. See `--help`."""

import sys

from plinspect_mm.cli import main

if __name__ == '__main__':
    raise SystemExit(main(['train', *sys.argv[1:]]))
