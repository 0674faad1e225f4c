"""Compare the latency of several functions."""

import statistics
import time
from collections.abc import Callable, Mapping


def run_benchmark[Name: str](
    title: str, candidates: Mapping[Name, Callable[[], object]], rounds: int
) -> None:
    """Time `candidates` for one warm-up round and `rounds` more, and print the results.

    The candidates alternate within each round, so that background load affects all of them alike.
    """
    latencies: dict[str, list[float]] = {name: [] for name in candidates}
    for _ in range(rounds + 1):
        for name, function in candidates.items():
            start = time.perf_counter()
            function()
            latencies[name].append(time.perf_counter() - start)
    print_latencies(title, {name: seconds[1:] for name, seconds in latencies.items()})


def print_latencies(title: str, latencies: Mapping[str, list[float]]) -> None:
    """Print each candidate's median latency, and the median and range of its speedup.

    Args:
        latencies: Seconds per round, by candidate. The first candidate is the baseline.
    """
    print(title)
    baseline = next(iter(latencies.values()))
    for name, seconds in latencies.items():
        speedups = [reference / value for reference, value in zip(baseline, seconds, strict=True)]
        print(
            f'  {name}: {1000 * statistics.median(seconds):.1f} ms, '
            f'{statistics.median(speedups):.2f}× ({min(speedups):.2f}–{max(speedups):.2f})',
            flush=True,
        )
