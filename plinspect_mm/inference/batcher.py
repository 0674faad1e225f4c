"""Combine the inputs of concurrent callers into batches for a model that is not thread-safe."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from threading import Lock
from typing import NamedTuple


class _Request[Item, Result](NamedTuple):
    key: Hashable
    item: Item
    future: Future[Result]


class DynamicBatcher[Item, Result]:
    """Calls `run_batch` from one thread at a time, on the items that are waiting at that moment.

    It never waits for a batch to fill, so a single caller has no added latency.

    Args:
        run_batch: Maps N items to N results.
        get_key: Only items with equal keys, such as their shapes, share a batch.
        max_batch_size: The maximum number of items in a batch.
    """

    def __init__(
        self,
        run_batch: Callable[[Sequence[Item]], Sequence[Result]],
        get_key: Callable[[Item], Hashable],
        max_batch_size: int,
    ) -> None:
        self._run_batch, self._get_key = run_batch, get_key
        self.max_batch_size = max_batch_size
        self._pending: dict[int, _Request[Item, Result]] = {}  # by `id`, oldest first
        self._pending_lock, self._model_lock = Lock(), Lock()

    def __call__(self, items: Sequence[Item]) -> list[Result]:
        """Return the result of each item. If a batch fails, all its callers get the exception."""
        requests = [_Request(self._get_key(item), item, Future[Result]()) for item in items]
        with self._pending_lock:
            self._pending |= {id(request): request for request in requests}
        for request in requests:
            while not request.future.done():
                with self._model_lock:
                    if not request.future.done():
                        self._run_pending(request.key)
        return [request.future.result() for request in requests]

    def _run_pending(self, key: Hashable) -> None:
        with self._pending_lock:
            ids = [id_ for id_, request in self._pending.items() if request.key == key]
            batch = [self._pending.pop(id_) for id_ in ids[: self.max_batch_size]]
        try:
            results = self._run_batch([request.item for request in batch])
            for request, result in zip(batch, results, strict=True):
                request.future.set_result(result)
        except BaseException as error:  # even an interrupt must not leave a caller waiting
            for request in batch:
                if not request.future.done():
                    request.future.set_exception(error)
