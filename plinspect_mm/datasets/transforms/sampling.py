"""Random values that several transforms share."""

from typing import Any

import numpy as np


def get_generator(results: dict[str, Any]) -> np.random.Generator:
    """Return the sample's generator, which is seeded from the global one that MMEngine seeds."""
    if 'rng' not in results:
        results['rng'] = np.random.default_rng(np.random.randint(2**31))  # noqa: NPY002
    return results['rng']


def sample_log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    """Sample a value in [low, high) whose logarithm is uniform."""
    return low * (high / low) ** rng.random()


def rotate_and_flip(angle: float, rng: np.random.Generator) -> np.ndarray:
    """Return the (2, 2) rotation by `angle` radians, after a horizontal flip half of the time."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin], [sin, cos]]) * [rng.choice([-1, 1]), 1]
