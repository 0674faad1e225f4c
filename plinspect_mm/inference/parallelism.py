"""How many images are processed at once, and with how many threads each."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Condition

from plinspect_mm.errors import BadImageError
from plinspect_mm.inference.sources import Source
from plinspect_mm.utils.concurrency import CPU_COUNT
from plinspect_mm.utils.image_header import read_upright_size

_MIN_IMAGE_PIXELS = 3840 * 2160  # the networks need as much memory for a smaller image
MAX_PIXELS_IN_FLIGHT = 16 * _MIN_IMAGE_PIXELS
_MIN_IMAGES_IN_FLIGHT = 4  # allowed whatever their size


def count_cores() -> int:
    """Return the cores of this process. Those of a node are divided among torchrun's workers."""
    return max(CPU_COUNT // int(os.environ.get('LOCAL_WORLD_SIZE') or 1), 1)


def count_workers(image_pixels: int = _MIN_IMAGE_PIXELS) -> int:
    """Return how many images of `image_pixels` are in flight: one per core, within the limit."""
    return min(count_cores(), max(MAX_PIXELS_IN_FLIGHT // image_pixels, _MIN_IMAGES_IN_FLIGHT))


def count_session_threads(sources: Sequence[Source]) -> int:
    """Return the size of ONNX Runtime's thread pool that occupies the cores without a worker.

    A session has one pool for all its callers, and each caller counts as that pool's first thread.
    """
    if any(source.is_video for source in sources):
        worker_count = count_workers()
    else:
        worker_count = min(count_workers(_read_pixel_cost(sources[0].path)), len(sources))
    return count_cores() - worker_count + 1


class PixelBudget:
    """Admits threads while their images total at most `MAX_PIXELS_IN_FLIGHT`, or are few."""

    def __init__(self) -> None:
        self._condition = Condition()
        self._costs: list[int] = []

    @contextmanager
    def reserve_image(self, path: Path) -> Iterator[None]:
        """Wait until the image file `path` may be decoded, and count it during the block."""
        cost = _read_pixel_cost(path) if count_workers() > _MIN_IMAGES_IN_FLIGHT else 0
        with self._condition:
            self._condition.wait_for(
                lambda: (
                    len(self._costs) < _MIN_IMAGES_IN_FLIGHT
                    or sum(self._costs) + cost <= MAX_PIXELS_IN_FLIGHT
                )
            )
            self._costs.append(cost)
        try:
            yield
        finally:
            with self._condition:
                self._costs.remove(cost)
                self._condition.notify_all()


def _read_pixel_cost(path: Path) -> int:
    with suppress(BadImageError):  # reported when the image is decoded
        width, height = read_upright_size(path)
        return max(width * height, _MIN_IMAGE_PIXELS)
    return _MIN_IMAGE_PIXELS
