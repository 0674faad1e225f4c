import plinspect_mm.plugin  # noqa: F401

# isort: split
import numpy as np
from mmdet.structures.bbox import HorizontalBoxes

from plinspect_mm.datasets import RenderFittings, RenderObjectRows
from plinspect_mm.synthetic.fittings import FITTING_CLASSES


def make_sample(seed, boxes=((0, 0, 256, 192),), **extra):
    return {
        'rng': np.random.default_rng(seed),
        'img': np.full((192, 256, 3), 128, np.uint8),
        'gt_bboxes': HorizontalBoxes(np.array(boxes, np.float32).reshape(-1, 4)),
        'gt_bboxes_labels': np.zeros(len(boxes), np.int64),
        'gt_ignore_flags': np.ones(len(boxes), bool),
        **extra,
    }


def test_every_class_is_rendered_inside_the_image_after_the_real_boxes():
    transform, labels = RenderFittings(('nest', *FITTING_CLASSES), 1, scale=(25, 40)), set()
    for seed in range(12):
        results = transform(make_sample(seed))
        boxes = results['gt_bboxes'].numpy()
        assert results['gt_ignore_flags'].tolist() == [True] + [False] * (len(boxes) - 1)
        assert (boxes == boxes.clip(0, [256, 192] * 2)).all()
        assert (boxes[:, 2:] > boxes[:, :2]).all()
        labels |= set(results['gt_bboxes_labels'][1:].tolist())
    assert labels == set(range(1, 8))


def test_hidden_real_boxes_are_removed():
    cells = [(x, y, x + 2, y + 2) for x in range(0, 256, 8) for y in range(0, 192, 8)]
    results = RenderFittings(['nest'], 1)(make_sample(0, cells))
    assert len(cells) / 4 < len(results['gt_bboxes']) < len(cells)


def test_image_with_unannotated_classes_is_unchanged():
    sample = make_sample(0, annotated_labels=(0,))
    assert RenderFittings(FITTING_CLASSES, 1)(sample) is sample


def test_object_rows_cover_the_background_but_not_the_boxes():
    changed_counts = np.zeros((192, 256), int)
    for seed in range(10):
        sample = make_sample(seed, [(60, 40, 200, 150)])
        changed_counts += (RenderObjectRows(1)(sample)['img'] != sample['img']).any(2)
    assert (changed_counts > 0).mean() > 0.2
    assert not changed_counts[60:130, 80:180].any()  # a shadow can reach the edge of a box
