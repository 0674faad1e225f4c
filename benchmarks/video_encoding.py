"""Encode the videos that the benchmarks read."""

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np


def write_h264(path: Path, size_wh: tuple[int, int], frames: Iterable[np.ndarray]) -> None:
    """Write (H, W, 3) BGR `frames` at 30 fps."""
    with av.open(str(path), 'w') as container:
        stream = container.add_stream('libx264', 30, {'preset': 'ultrafast'})
        stream.cctx.width, stream.cctx.height = size_wh
        for frame in frames:
            pixels = frame.astype(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, 'bgr24')))
        container.mux(stream.encode())
