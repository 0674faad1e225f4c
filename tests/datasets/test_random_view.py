import plinspect_mm.plugin  # noqa: F401

# isort: split
import cv2
import numpy as np
import pytest
from mmdet.structures.bbox import HorizontalBoxes

from plinspect_mm.datasets.transforms import random_view


def test_mosaic_cells_keep_the_labels_of_their_source_images(monkeypatch):
    for name in ('jitter_color', 'simulate_sensor'):
        monkeypatch.setattr(random_view, name, lambda image, *_: image)
    transform = random_view.RandomView((480, 320), (0.9, 1), close_share=1, close_grid=(3, 2))
    np.random.seed(0)  # noqa: NPY002
    for label in range(3):
        image = np.zeros((1800, 3200, 3), np.uint8)
        image[800:960, 1500:1660, label] = 255
        labels = dict(gt_bboxes_labels=np.array([label]), gt_ignore_flags=np.zeros(1, bool))
        boxes = HorizontalBoxes([[1500, 800, 1660, 960]])
        view = transform(dict(labels, img=image, gt_bboxes=boxes))
    x, y = view['gt_bboxes'].centers.int().numpy().T
    assert view['img'][y, x].argmax(1).tolist() == view['gt_bboxes_labels'].tolist()
    assert len(x) == 6 and len(set(view['gt_bboxes_labels'])) > 1


def test_transform_boxes_rotates_by_90_degrees():
    boxes = np.array([[10.0, 20, 40, 30], [200, 200, 220, 220]])
    rotation = np.array([[0, -1], [1, 0]])
    view_boxes, is_visible = random_view.transform_boxes(
        boxes, rotation, np.array([100, 0]), (100, 100)
    )
    assert (view_boxes[0].tolist(), is_visible.tolist()) == ([70, 10, 80, 40], [True, False])


@pytest.mark.parametrize(('close_share', 'box_count'), [(0, 1), (1, 4)])
def test_boxes_match_the_transformed_objects(monkeypatch, close_share, box_count):
    for name in ('jitter_color', 'simulate_sensor'):
        monkeypatch.setattr(random_view, name, lambda image, *_: image)
    y, x = np.ogrid[:180, :320]
    image = np.zeros((180, 320, 3), np.uint8)
    image[np.hypot(x - 199.5, y - 59.5) < 12] = 255
    labels = dict(gt_bboxes_labels=np.zeros(1, int), gt_ignore_flags=np.zeros(1, bool))
    np.random.seed(0)  # noqa: NPY002
    for _ in range(30):
        sample = dict(labels, img=image, gt_bboxes=HorizontalBoxes([[188, 48, 212, 72]]))
        view = random_view.RandomView((320, 320), (0.9, 1), close_share=close_share)(sample)
        _, _, blobs, _ = cv2.connectedComponentsWithStats(np.uint8(view['img'][..., 0] > 127))
        expected = np.hstack([blobs[1:, :2], blobs[1:, :2] + blobs[1:, 2:4]])
        assert len(expected) == len(view['gt_bboxes']) == len(view['gt_bboxes_labels']) == box_count
        assert np.abs(view['gt_bboxes'].numpy()[:, None] - expected).max(2).min(1).max() <= 2


def test_mosaic_mixes_only_images_with_the_same_annotated_labels():
    transform = random_view.RandomView((240, 160), close_share=1, close_grid=(3, 2))
    np.random.seed(0)  # noqa: NPY002
    for label in (0, 0, 0, 1):
        sample = dict(
            img=np.zeros((100, 100, 3), np.uint8),
            gt_bboxes=HorizontalBoxes([[45, 45, 55, 55]]),
            gt_bboxes_labels=np.array([label]),
            gt_ignore_flags=np.zeros(1, bool),
            annotated_labels=(label,),
        )
        assert set(transform(sample)['gt_bboxes_labels']) == {label}
