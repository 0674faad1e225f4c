import pytest
import torch

from plinspect_mm.paths import FITTINGS_CONFIG


@pytest.fixture
def compute_class_gradients(load_config):
    """Return, per class, whether the loss of a head has a gradient on that class's logits."""
    from mmdet.registry import MODELS
    from mmengine.structures import InstanceData

    model = load_config(FITTINGS_CONFIG).model
    cfg = dict(model.bbox_head, type='PartialLabelRTMDetHead', num_classes=3)
    head = MODELS.build(dict(cfg, train_cfg=model.train_cfg))

    def compute(**meta):
        sides = [64 // stride for stride, _ in head.prior_generator.strides]
        logits = [torch.zeros(1, 3, side, side, requires_grad=True) for side in sides]
        distances = [torch.full((1, 4, side, side), 12.0) for side in sides]
        boxes = torch.tensor([[16.0, 16, 40, 40]])
        gt_instances = InstanceData(bboxes=boxes, labels=torch.tensor([0]))
        meta |= dict(img_shape=(64, 64), pad_shape=(64, 64))
        sum(head.loss_by_feat(logits, distances, [gt_instances], [meta])['loss_cls']).backward()
        return logits[0].grad[0].flatten(1).any(1).tolist()

    return compute


def test_unannotated_classes_get_no_gradient(compute_class_gradients):
    assert compute_class_gradients(annotated_labels=(0, 2)) == [True, False, True]


def test_all_classes_are_annotated_by_default(compute_class_gradients):
    assert compute_class_gradients() == [True, True, True]
