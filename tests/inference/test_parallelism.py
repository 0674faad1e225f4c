from contextlib import ExitStack
from threading import Event, Thread

import pytest

from plinspect_mm.inference import parallelism
from plinspect_mm.inference.sources import Source


@pytest.fixture
def set_machine(monkeypatch):
    def set_values(core_count, size_wh, rank_count=1):
        monkeypatch.setattr(parallelism, 'CPU_COUNT', core_count)
        monkeypatch.setattr(parallelism, 'read_upright_size', lambda path: size_wh)
        monkeypatch.setenv('LOCAL_WORLD_SIZE', str(rank_count))

    return set_values


@pytest.mark.parametrize(
    ('core_count', 'rank_count', 'image_count', 'size_wh', 'expected'),
    [
        (2, 1, 50, (3840, 2160), (2, 1)),
        (16, 1, 50, (640, 480), (16, 1)),
        (16, 1, 1, (640, 480), (16, 16)),
        (16, 1, 50, (8000, 6000), (16, 13)),
        (64, 1, 50, (640, 480), (16, 49)),
        (16, 4, 50, (640, 480), (4, 1)),
    ],
)
def test_workers_and_session_threads_occupy_the_cores(
    set_machine, tmp_path, core_count, rank_count, image_count, size_wh, expected
):
    set_machine(core_count, size_wh, rank_count)
    sources = [Source(tmp_path / 'a.jpg', 'a.jpg')] * image_count
    assert (parallelism.count_workers(), parallelism.count_session_threads(sources)) == expected


@pytest.mark.parametrize(('size_wh', 'expected_count'), [((5472, 3648), 6), ((12000, 9000), 4)])
def test_image_beyond_the_budget_waits_for_another(set_machine, tmp_path, size_wh, expected_count):
    def reserve_image():
        with budget.reserve_image(tmp_path):
            is_admitted.set()

    set_machine(16, size_wh)
    budget, is_admitted = parallelism.PixelBudget(), Event()
    with ExitStack() as reservations:
        for _ in range(expected_count):
            reservations.enter_context(budget.reserve_image(tmp_path))
        Thread(target=reserve_image, daemon=True).start()
        assert not is_admitted.wait(0.05)
    assert is_admitted.wait(60)
