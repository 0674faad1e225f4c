"""Check that a GPU works. torch is imported only when the check runs."""

import os


def find_cuda_error(device: str = 'cuda') -> str | None:
    """Run one operation on `device`.

    `torch.cuda.is_available()` is also true for a GPU that is out of memory, is held exclusively
    by another process, or has no kernels in the installed build of torch.

    Returns:
        None if the operation succeeded, otherwise the reason in one line.
    """
    import torch

    if not torch.cuda.is_available():
        return f'torch {torch.__version__} detects no CUDA device'
    try:
        torch.ones(1, device=device).add(1).item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).strip().partition('\n')[0] or type(error).__name__
    return None


def get_local_cuda_device() -> str:
    """Return the CUDA device of this process's local rank under torchrun or Slurm."""
    import torch

    local_rank = int(os.environ.get('LOCAL_RANK') or os.environ.get('SLURM_LOCALID') or 0)
    return f'cuda:{local_rank % max(torch.cuda.device_count(), 1)}'
