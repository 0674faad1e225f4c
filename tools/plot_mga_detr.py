"""Plot the tokens that AMM keeps in an image, and the region of each MVGT view."""

import argparse
from pathlib import Path

from plinspect_mm.errors import BadImageError, UsageError
from plinspect_mm.visualization.mga_plot import plot_mga_detr

if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('config', type=Path)
    parser.add_argument('checkpoint')
    parser.add_argument('image', type=Path)
    parser.add_argument('--out', type=Path, default=Path('mga-detr.png'), metavar='FILE')
    options = parser.parse_args()
    if options.out.resolve() == options.image.resolve():
        parser.error('--out would overwrite the image')
    try:
        plot_mga_detr(options.config, options.checkpoint, options.image).savefig(options.out)
    except (UsageError, BadImageError, OSError) as error:
        parser.exit(2, f'{error}\n')
