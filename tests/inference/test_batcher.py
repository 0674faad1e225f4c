import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from plinspect_mm.engine.model_loading import load_model
from plinspect_mm.inference.batcher import DynamicBatcher
from plinspect_mm.inference.model_runner import ModelRunner
from plinspect_mm.paths import WIRE_CHECKPOINT, WIRE_CONFIG


def call_concurrently(batcher, function, items):
    """Hold the model until every caller has queued its item, so that batches are deterministic."""
    with ThreadPoolExecutor(len(items)) as pool:
        with batcher._model_lock:
            futures = [pool.submit(function, item) for item in items]
            while len(batcher._pending) < len(items) and not any(f.done() for f in futures):
                time.sleep(0.001)
        return futures


def test_waiting_items_share_batches_by_key_up_to_the_maximum_size():
    batches = []

    def run_batch(items):
        batches.append(items)
        return [item * 10 for item in items]

    batcher = DynamicBatcher(run_batch, lambda item: item % 2, max_batch_size=3)
    futures = call_concurrently(batcher, batcher, [[item] for item in (0, 1, 2, 3, 4, 6)])
    assert [future.result() for future in futures] == [[0], [10], [20], [30], [40], [60]]
    assert sorted((batch[0] % 2, len(batch)) for batch in batches) == [(0, 1), (0, 3), (1, 2)]
    assert all(len({item % 2 for item in batch}) == 1 for batch in batches)


def test_model_is_never_called_concurrently():
    model_lock = threading.Lock()

    def run_batch(items):
        assert model_lock.acquire(blocking=False)
        time.sleep(0.0005)
        model_lock.release()
        return [-item for item in items]

    batcher = DynamicBatcher(run_batch, lambda item: item % 3, max_batch_size=2)
    requests = [list(range(start, start + 5)) for start in range(20)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(batcher, requests)) == np.negative(requests).tolist()


def test_error_reaches_only_the_callers_of_its_batch():
    batcher = DynamicBatcher(lambda items: [1 / item for item in items], bool, max_batch_size=4)
    *failed, succeeded = call_concurrently(batcher, batcher, [[0], [0], [2]])
    assert [type(future.exception()) for future in failed] == [ZeroDivisionError] * 2
    assert succeeded.result() == [0.5]


@pytest.mark.parametrize('is_tiled', [True, False])
def test_batched_images_get_the_scores_of_single_images(is_tiled):
    model = load_model(WIRE_CONFIG, str(WIRE_CHECKPOINT), 'cpu')
    model.post_processor, model.detector.cfg = None, model.cfg
    runner = ModelRunner(model if is_tiled else model.detector)
    rng = np.random.default_rng(0)
    images = [rng.integers(0, 255, (32, width, 3), np.uint8) for width in (48, 48, 64)]
    expected = [runner(image).pred_wire_map.scores for image in images]

    batch_sizes = []
    model.data_preprocessor.register_forward_hook(
        lambda _module, _inputs, output: batch_sizes.append(len(output['inputs']))
    )
    runner.batcher.max_batch_size = 4
    futures = call_concurrently(runner.batcher, runner, images)
    for future, scores in zip(futures, expected, strict=True):
        np.testing.assert_allclose(future.result().pred_wire_map.scores, scores, rtol=1e-3)
    assert sorted(batch_sizes) == [1, 2]
