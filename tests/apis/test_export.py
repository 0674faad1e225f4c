"""An exported model gives the same findings as its config and checkpoint."""

from dataclasses import replace
from itertools import pairwise

import plinspect_mm.plugin

# isort: split
import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment

from plinspect_mm.apis.export import _build_metadata
from plinspect_mm.cli import main
from plinspect_mm.deploy.wrappers import build_wrapper
from plinspect_mm.errors import UsageError
from plinspect_mm.experiments.profiling import build_untrained_model, make_noise_batch
from plinspect_mm.inference import OnnxPredictor, PostProcessor, PyTorchPredictor
from plinspect_mm.paths import (
    FITTINGS_CHECKPOINT,
    FITTINGS_CONFIG,
    PACKAGE_DIR,
    WIRE_CHECKPOINT,
    WIRE_CONFIG,
    WIRE_V1_CHECKPOINT,
)

TINY_MGA_DETR = """
_base_ = 'plinspect_mm::mga_detr/mga-detr-guided_r50.py'
narrow = dict(in_channels=[128, 256, 512])
model = dict(
    backbone=dict(depth=18),
    neck=[dict(_base_.mvgt, **narrow), dict(_base_.bifpn, **narrow)],
    encoder=dict(num_layers=2, prune_before=[1], keep_ratios=[0.5], fine_tokens=20),
    decoder=dict(num_layers=1),
)
pipeline = _base_.test_dataloader.dataset.pipeline
pipeline[1].scale = (256, 160)
defect_classes = ['bird nest']
test_dataloader = dict(dataset=dict(pipeline=pipeline))
"""


def assert_same_wires(actual, expected):
    assert len(actual.lines) == len(expected.lines) > 0
    assert (actual.mask & expected.mask).sum() / (actual.mask | expected.mask).sum() > 0.99


def assert_same_boxes(actual, expected, max_offset):
    """Require a one-to-one matching, so that neither side has an extra or a missing box."""
    assert len(actual) == len(expected)
    is_match = [
        [
            first.label == second.label
            and abs(first.score - second.score) < 2e-3
            and np.allclose(first.box_xyxy, second.box_xyxy, atol=max_offset)
            for second in expected
        ]
        for first in actual
    ]
    assert not actual or np.array(is_match)[linear_sum_assignment(is_match, maximize=True)].all()


def find_threshold(detections):
    """Return the middle of the widest gap below the third score, so no box is borderline."""
    scores = sorted((detection.score for detection in detections), reverse=True)[2:]
    return np.mean(max(pairwise(scores), key=lambda pair: pair[0] - pair[1]))


def test_exported_and_shipped_wire_models_match_pytorch(scene, tmp_path):
    path = tmp_path / 'wires.onnx'
    assert main(['export', str(WIRE_CONFIG), str(WIRE_CHECKPOINT), '--out', str(path)]) == 0
    assert str(PACKAGE_DIR).encode() not in path.read_bytes()
    reference = PyTorchPredictor(WIRE_CONFIG, str(WIRE_CHECKPOINT), 'cpu', None)
    exported, shipped = (
        OnnxPredictor(file, None, 1) for file in (path, WIRE_CHECKPOINT.with_suffix('.onnx'))
    )
    assert exported.metadata == shipped.metadata
    for image in (scene[0], scene[0][300:711, 600:901].copy()):
        expected = reference(image)
        assert_same_wires(exported(image), expected)
        assert_same_wires(shipped(image), expected)


def test_shipped_fittings_model_and_its_wrapper_match_pytorch(insulator_photo):
    reference = PyTorchPredictor(FITTINGS_CONFIG, str(FITTINGS_CHECKPOINT), 'cpu', None)
    exported, shipped = (
        OnnxPredictor(FITTINGS_CHECKPOINT.with_suffix('.onnx'), None, 1) for _ in range(2)
    )
    exported.session = EagerSession(wrapper := build_wrapper(reference.model))
    metadata = _build_metadata(reference, wrapper, None)
    assert shipped.metadata == metadata.from_json(metadata.to_json())
    assert shipped.post_processor == reference.post_processor
    for image in (insulator_photo, insulator_photo[:, 400:901].copy()):
        prediction = reference.predict(image)
        apply_threshold = PostProcessor(min_fitting_score=find_threshold(prediction.fittings))
        expected = apply_threshold(prediction).fittings
        assert len(expected) >= 3
        for predictor in (exported, shipped):
            assert_same_boxes(apply_threshold(predictor.predict(image)).fittings, expected, 1)

    blank = np.zeros((64, 64, 3), np.uint8)  # NMS gets no candidate
    assert_same_boxes(exported.predict(blank).fittings, reference.predict(blank).fittings, 1)


def test_exported_mga_detr_matches_pytorch_with_token_pruning(load_config, scene, tmp_path):
    (config := tmp_path / 'tiny.py').write_text(TINY_MGA_DETR)
    torch.manual_seed(0)
    model = build_untrained_model(load_config(config))
    with torch.no_grad():  # the new modules start as the identity, which would hide their errors
        for weight in model.parameters():
            if weight.ndim > 1 and not weight.any():
                weight.normal_(0, 0.03)
    torch.save(model.state_dict(), checkpoint := tmp_path / 'tiny.pth')
    plinspect_mm.export(config, checkpoint, path := tmp_path / 'tiny.onnx')

    image, exported = scene[0][:800, :1280].copy(), OnnxPredictor(path, 0, 1)
    prediction = PyTorchPredictor(config, str(checkpoint), 'cpu', 0).predict(image)
    apply_threshold = PostProcessor(min_fitting_score=find_threshold(prediction.fittings))
    expected = apply_threshold(prediction).fittings
    assert len(expected) >= 3
    assert_same_boxes(apply_threshold(exported.predict(image)).fittings, expected, 0.5)
    assert exported.post_processor.defect_classes == ('bird nest',)
    portrait = exported(scene[0][:, :500].copy())
    assert max(fitting.box_xyxy[2] for fitting in portrait.fittings) <= 500


def build_random_detector(cfg):
    """Return a detector whose scores and boxes vary, unlike those of a newly initialized one."""
    torch.manual_seed(0)
    model = build_untrained_model(cfg)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if weight.ndim > 1:
                torch.nn.init.kaiming_uniform_(weight, nonlinearity='linear')
                weight *= 16 if 'query_embedding' in name else 3 if 'in_proj' in name else 1
            else:
                weight.copy_(name.endswith(('weight', 'scale')) + torch.randn_like(weight) / 10)
        for module in model.modules():
            if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
                module.train().momentum = 1
        model.test_step(make_noise_batch((160, 160), 2))  # calibrates the batch norms
    return model


class EagerSession:
    """Runs a wrapper in place of its ONNX graph, since an export takes several seconds."""

    def __init__(self, wrapper):
        self.wrapper = wrapper

    @torch.no_grad()
    def run(self, _, inputs):
        outputs = self.wrapper(**{name: torch.from_numpy(x) for name, x in inputs.items()})
        return [output.numpy() for output in outputs]


@pytest.mark.parametrize(
    ('family', 'test_cfg', 'is_traced'),
    [
        ('RetinaNet', dict(nms_pre=15, max_per_img=20), True),
        ('YOLOX', dict(score_thr=0.2), False),
        ('DETR', dict(max_per_img=10), True),
        ('FCOS', dict(score_thr=0.5, nms_pre=-1), False),
        ('RTMDet', dict(nms=dict(type='nms', iou_threshold=0.3, class_agnostic=True)), False),
    ],
)
def test_exported_upstream_detector_matches_pytorch(
    small_upstream_config, tmp_path, family, test_cfg, is_traced
):
    cfg = small_upstream_config(family)
    cfg.model.test_cfg.update(test_cfg)
    for transform in cfg.test_dataloader.dataset.pipeline:
        for key in transform.keys() & {'scale', 'size'}:
            transform[key] = (160, 160)
    cfg.test_dataloader.dataset.metainfo = dict(classes=('a', 'b', 'c'))
    cfg.dump(config := tmp_path / 'tiny.py')
    torch.save(build_random_detector(cfg).state_dict(), checkpoint := tmp_path / 'tiny.pth')
    reference = PyTorchPredictor(config, str(checkpoint), 'cpu', 0)
    if is_traced:
        plinspect_mm.export(config, checkpoint, path := tmp_path / 'tiny.onnx')
        exported = OnnxPredictor(path, 0, 1)
    else:
        wrapper = build_wrapper(reference.model)
        exported = OnnxPredictor(WIRE_V1_CHECKPOINT.with_suffix('.onnx'), 0, 1)
        exported.metadata = _build_metadata(reference, wrapper, None)
        exported.session, exported.classes = EagerSession(wrapper), reference.classes

    noise = np.random.default_rng(0).integers(0, 256, (320, 320, 3), np.uint8)
    for height, width in ((210, 320), (320, 150)):
        image, expected = noise[:height, :width].copy(), []
        for fitting in reference.predict(image).fittings:  # `run` clips the boxes of an ONNX file
            box_xyxy = np.clip(fitting.box_xyxy, 0, (width, height) * 2)
            if (box_xyxy[2:] > box_xyxy[:2]).all():
                expected.append(replace(fitting, box_xyxy=box_xyxy))
        assert len({round(fitting.score, 3) for fitting in expected}) >= 3
        assert_same_boxes(exported.predict(image).fittings, expected, 0.5)


@pytest.mark.parametrize(
    ('family', 'test_cfg', 'message'),
    [
        ('RetinaNet', dict(nms=dict(type='soft_nms', iou_threshold=0.5)), 'nms.type'),
        ('RetinaNet', dict(nms=dict(iou_threshold=0.5, max_num=3)), 'nms.max_num'),
        ('FCOS', dict(min_bbox_size=4), 'min_bbox_size=4'),
        ('YOLOX', dict(multi_label=True), 'test_cfg.multi_label'),
        ('DETR', dict(score_thr=0.5), 'test_cfg.score_thr'),
        ('DINO', {}, 'Cannot export a DINO'),
        ('Faster R-CNN', {}, 'Cannot export a FasterRCNN'),
    ],
)
def test_unsupported_setting_or_detector_is_refused(
    small_upstream_config, family, test_cfg, message
):
    cfg = small_upstream_config(family)
    cfg.model.test_cfg.update(test_cfg)
    with pytest.raises(UsageError, match=message):
        build_wrapper(build_untrained_model(cfg))


@pytest.mark.parametrize(
    ('options', 'message'),
    [(['--out', 'a.pth'], 'model.onnx'), (['--out', 'a.onnx', '--size', '64x64'], 'MGA-DETR')],
)
def test_export_exits_2_on_invalid_arguments_and_writes_nothing(
    tmp_path, monkeypatch, capsys, options, message
):
    monkeypatch.chdir(tmp_path)
    assert main(['export', str(WIRE_CONFIG), str(WIRE_CHECKPOINT), *options]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


PURE_PYTHON_CONFIG = """
from mmdet.datasets.transforms import PackDetInputs
from mmcv.transforms import LoadImageFromFile
from plinspect_mm.datasets import ResizeToWireScale

default_scope = None
model = {model}
test_dataloader = dict(dataset=dict(pipeline=[
    dict(type=LoadImageFromFile), dict(type=ResizeToWireScale), dict(type=PackDetInputs)
]))
"""


def test_pure_python_config_runs_and_gives_the_shipped_metadata(load_config, scene, tmp_path):
    model = load_config(WIRE_CONFIG).to_dict()['model']
    (config := tmp_path / 'wires.py').write_text(PURE_PYTHON_CONFIG.format(model=model))
    predictor = PyTorchPredictor(config, str(WIRE_CHECKPOINT), 'cpu', None)
    shipped = OnnxPredictor(WIRE_CHECKPOINT.with_suffix('.onnx'), None, 1)
    assert (
        _build_metadata(predictor, build_wrapper(predictor.model.detector), None)
        == shipped.metadata
    )
    image = scene[0][300:711, 600:901].copy()
    assert_same_wires(predictor(image), shipped(image))
