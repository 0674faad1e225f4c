"""Stitch the boxes and instance masks of tiles into the instances of the whole image."""

from dataclasses import dataclass

import numpy as np

from plinspect_mm.geometry.tiling.grouping import compute_union_boxes, group_pieces
from plinspect_mm.geometry.tiling.mask_patch import MaskPatch
from plinspect_mm.geometry.tiling.matching import TileDetections
from plinspect_mm.geometry.tiling.tiler import Tile
from plinspect_mm.geometry.tiling.whole_image import ScoredBoxes, merge_whole_image
from plinspect_mm.structures import rle


@dataclass(frozen=True)
class StitchedInstances:
    """The N objects of an image, in order of descending score.

    Attributes:
        boxes_xyxy: (N, 4) float32 boxes.
        scores: (N,) float32 scores.
        labels: (N,) int64 class indices.
        masks: N full-image RLE masks, or None if the detector predicts no masks.
    """

    boxes_xyxy: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    masks: list[rle.Rle] | None


class InstanceStitcher:
    """Collects the detections of each tile, and joins those that belong to one object.

    Masks are encoded when they are added, so no dense mask is retained.

    Args:
        image_wh: The size of the image that was split into tiles.
    """

    def __init__(self, image_wh: tuple[int, int]) -> None:
        self.image_wh = image_wh
        self.tiles: list[TileDetections] = []
        self._piece_count = 0
        self._whole_image: InstanceStitcher | None = None

    @property
    def has_masks(self) -> bool:
        """Whether the added tiles have instance masks."""
        return any(tile.masks is not None for tile in self.tiles)

    def add(
        self,
        tile: Tile,
        boxes_xyxy: np.ndarray,
        scores: np.ndarray,
        labels: np.ndarray,
        masks: np.ndarray | None = None,
    ) -> None:
        """Add the N detections of one tile, discarding whatever lies in its padding.

        Args:
            tile: The tile.
            boxes_xyxy: (N, 4) boxes in tile coordinates.
            scores: (N,) scores in [0, 1].
            labels: (N,) class indices.
            masks: (N, h, w) binary masks of the tile.
        """
        origin_xy, (width, height) = tile.box_xyxy[:2], tile.size_wh
        shifted_xyxy = np.clip(boxes_xyxy, 0, tile.size_wh * 2).astype(float) + origin_xy * 2
        patches = None
        if masks is not None:
            patches = [MaskPatch.from_mask(mask[:height, :width], origin_xy) for mask in masks]
            # Detectors without a box head, such as SOLO, return all-zero boxes.
            for index in np.flatnonzero(~boxes_xyxy.any(1)):
                if patch := patches[index]:
                    shifted_xyxy[index] = patch.box_xyxy
        has_area = (shifted_xyxy[:, 2:] > shifted_xyxy[:, :2]).all(1)
        keep_indices = np.flatnonzero(has_area & ~np.isnan(scores))
        self.tiles.append(
            TileDetections(
                tile.box_xyxy,
                self._piece_count + np.arange(len(keep_indices)),
                shifted_xyxy[keep_indices],
                scores[keep_indices],
                labels[keep_indices],
                None if patches is None else [patches[index] for index in keep_indices],
            )
        )
        self._piece_count += len(keep_indices)

    def add_whole_image(self, view: Tile, *detections: np.ndarray) -> None:
        """Add the result of `Tiler.run_whole_image`, with the arguments of `add`."""
        self._whole_image = InstanceStitcher(view.size_wh)
        self._whole_image.add(view, *detections)

    def finish(self, output_wh: tuple[int, int] | None = None) -> StitchedInstances:
        """Join the detections of all added tiles, and those of the whole image.

        Args:
            output_wh: The image size to scale boxes and masks to. Defaults to `image_wh`.

        Returns:
            One instance per object, with the union of its pieces and their highest score.
        """
        output_wh = output_wh or self.image_wh
        scores = np.concatenate([tile.scores for tile in self.tiles])
        labels = np.concatenate([tile.labels for tile in self.tiles])
        boxes_xyxy = np.concatenate([tile.boxes_xyxy for tile in self.tiles])
        get_score = scores.tolist().__getitem__
        groups = sorted(group_pieces(self.tiles), key=lambda group: -max(map(get_score, group)))
        best_piece_ids = [max(group, key=get_score) for group in groups]
        objects = ScoredBoxes(
            compute_union_boxes(boxes_xyxy, groups), scores[best_piece_ids], labels[best_piece_ids]
        )
        masks = self._merge_masks(groups, output_wh) if self.has_masks else None
        scale_xyxy = np.tile(np.divide(output_wh, self.image_wh), 2)
        if self._whole_image:
            view = self._whole_image.finish(output_wh)
            whole = ScoredBoxes(view.boxes_xyxy / scale_xyxy, view.scores, view.labels)
            indices, scores = merge_whole_image(objects, whole, self.tiles, groups)
            objects = ScoredBoxes(
                np.concatenate([objects.boxes_xyxy, whole.boxes_xyxy])[indices],
                scores,
                np.concatenate([objects.labels, whole.labels])[indices],
            )
            if masks is not None:
                all_masks = masks + (view.masks or [])
                masks = [all_masks[index] for index in indices]
        return StitchedInstances(
            (objects.boxes_xyxy * scale_xyxy).astype(np.float32),
            objects.scores.astype(np.float32),
            objects.labels.astype(np.int64),
            masks,
        )

    def _merge_masks(self, groups: list[list[int]], output_wh: tuple[int, int]) -> list[rle.Rle]:
        patches = [
            patch for tile in self.tiles for patch in tile.masks or [None] * len(tile.scores)
        ]
        masks = []
        for group in groups:
            group_patches = filter(None, (patches[piece_id] for piece_id in group))
            piece_masks = [patch.to_image_rle(self.image_wh, output_wh) for patch in group_patches]
            masks.append(rle.union(piece_masks, output_wh))
        return masks
