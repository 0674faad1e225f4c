"""Reduce a training checkpoint to what the package ships: float16 weights and class names.

python tools/publish_weights.py work_dirs/wire-net-v2/epoch_20.pth wire-net-v2.pth
"""

import argparse
from pathlib import Path

import torch

from plinspect_mm.engine.checkpoint_loaders import load_from_local
from plinspect_mm.utils.atomic_write import write_atomically

if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('checkpoint', type=Path)
    parser.add_argument('out', type=Path)
    args = parser.parse_args()

    checkpoint = load_from_local(args.checkpoint, 'cpu')
    # Vectors stay in float32: they are small, and a tiny batch-norm variance would round to 0.
    state_dict = {
        key: tensor.half() if tensor.ndim > 1 else tensor
        for key, tensor in checkpoint['state_dict'].items()
    }
    meta = {'dataset_meta': checkpoint['meta']['dataset_meta']}
    with write_atomically(args.out) as temporary_path, temporary_path.open('wb') as file:
        torch.save({'meta': meta, 'state_dict': state_dict}, file)
