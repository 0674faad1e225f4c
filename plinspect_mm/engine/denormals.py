"""Keep denormal floats from slowing training on a CPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def flush_denormals() -> Iterator[None]:
    """Treat denormals as zero in this thread, and in the threads that it starts meanwhile.

    Weight decay shrinks unused channels until their activations are denormal, which doubles the
    step time of the wire model. This is not a hook, because building the model already starts
    PyTorch's worker threads.
    """
    was_flushing = (torch.tensor(torch.finfo().smallest_normal) / 2).item() == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
