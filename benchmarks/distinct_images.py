"""Copies of a JPEG that `plinspect run` treats as different images."""

from pathlib import Path


def write_distinct_copy(jpeg: bytes, path: Path, index: int) -> None:
    """Write `jpeg` with `index` in a trailer, since byte-identical files are inspected once."""
    path.write_bytes(jpeg + str(index).encode())
