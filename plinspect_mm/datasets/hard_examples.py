"""Where the wire network errs on its training images."""

from enum import IntEnum

import cv2
import numpy as np
import torch

_GRID_SIZE = 24
_MIN_ERROR_SCORE = 0.2
TOLERANCE_KERNEL = np.ones((9, 9), np.uint8)  # an error this close to a wire is only its width


class ErrorKind(IntEnum):
    FALSE_POSITIVE = 0
    FALSE_NEGATIVE = 1


class HardExamples:
    """The latest error area in each cell of a grid over each image.

    Attributes:
        areas: (2, images, rows, columns) pixels of each `ErrorKind`. The tensor is in shared
            memory, so persistent data workers see the updates of the training process.
    """

    def __init__(self, image_count: int) -> None:
        shape = len(ErrorKind), image_count, _GRID_SIZE, _GRID_SIZE
        self.areas = torch.zeros(shape).share_memory_()

    def update(self, index: int, scores: np.ndarray, gt_mask: np.ndarray) -> None:
        """Replace the errors of image `index`, from (H, W) probabilities and its 0/1 uint8 mask."""
        is_far_from_wire = cv2.dilate(gt_mask, TOLERANCE_KERNEL) == 0
        false_positives = scores * (is_far_from_wire & (scores > _MIN_ERROR_SCORE))
        is_missed = cv2.dilate((scores > 0.5).view(np.uint8), TOLERANCE_KERNEL) < gt_mask
        for kind, errors in zip(ErrorKind, (false_positives, is_missed), strict=True):
            means = cv2.resize(
                errors.astype(np.float32), (_GRID_SIZE, _GRID_SIZE), interpolation=cv2.INTER_AREA
            )
            self.areas[kind, index] = torch.from_numpy(means) * (scores.size / means.size)

    def sample(self, kind: ErrorKind, rng: np.random.Generator) -> tuple[int, np.ndarray] | None:
        """Sample an error location.

        Returns:
            An image index and a normalized (x, y) in [0, 1), or None if no error is known.
        """
        areas = self.areas[kind].numpy().reshape(-1, _GRID_SIZE**2)
        # The square root keeps a few images with large errors from filling every batch.
        weights = np.sqrt(areas.sum(1), dtype=float)
        if not weights.any():
            return None
        index = int(rng.choice(len(weights), p=weights / weights.sum()))
        cell_weights = areas[index].astype(float)
        cell = rng.choice(len(cell_weights), p=cell_weights / cell_weights.sum())
        row, column = divmod(cell, _GRID_SIZE)
        return index, (np.array([column, row]) + rng.random(2)) / _GRID_SIZE
