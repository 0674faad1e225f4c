import shutil

import pytest
import torch

import plinspect_mm
from plinspect_mm.errors import UsageError
from plinspect_mm.inference import OnnxPredictor, PyTorchPredictor, load_predictors
from plinspect_mm.inference import predictor_selection as selection
from plinspect_mm.paths import (
    FITTINGS_CHECKPOINT,
    FITTINGS_CONFIG,
    WIRE_CHECKPOINT,
    WIRE_CONFIG,
    WIRE_V1_CHECKPOINT,
)


def get_classes(predictors):
    return {kind: predictor.classes[0] for kind, predictor in predictors.items()}


def test_user_model_replaces_only_the_shipped_model_of_its_kind(models):
    wires, boxes = map(str, models)
    predictors = load_predictors(checkpoints=[wires], device='cpu')
    assert predictors['lines'].metadata.tiler is None
    assert predictors['fittings'].classes[0] == 'insulator'
    predictors = load_predictors(checkpoints=[boxes], device='cpu')
    assert predictors['lines'].metadata.resize.type == 'ResizeToWireScale'
    assert predictors['fittings'].classes == ('bolt',)


def test_two_models_of_one_kind_are_a_usage_error(models, tmp_path):
    with pytest.raises(UsageError, match='both predict lines'):
        load_predictors(checkpoints=[str(models[0]), str(shutil.copy(models[0], tmp_path))])


def test_model_that_only_excludes_is_reported(models, capsys):
    assert list(load_predictors(['lines'], checkpoints=list(map(str, models)))) == ['lines']
    assert 'boxes.onnx: not used' in capsys.readouterr().err


@pytest.mark.parametrize('configs', [[], [WIRE_CONFIG], [FITTINGS_CONFIG, WIRE_CONFIG]])
def test_each_checkpoint_gets_the_config_that_it_fits(configs):
    checkpoints = [str(FITTINGS_CHECKPOINT), str(WIRE_CHECKPOINT)]
    predictors = load_predictors(configs=configs, checkpoints=checkpoints, device='cpu')
    assert get_classes(predictors) == {'lines': 'cable', 'fittings': 'insulator'}
    assert all(isinstance(predictor, PyTorchPredictor) for predictor in predictors.values())


def test_checkpoint_of_the_first_wire_model_needs_no_config(scene):
    predictors = load_predictors(['lines'], checkpoints=[str(WIRE_V1_CHECKPOINT)], device='cpu')
    assert len(predictors['lines'](scene[0]).lines) == 5


def test_changed_weights_change_the_fingerprint(tmp_path):
    def compute_fingerprint():
        torch.save(checkpoint, path := tmp_path / 'weights.pth')
        return PyTorchPredictor(WIRE_CONFIG, str(path), 'cpu', None).compute_fingerprint()

    checkpoint = torch.load(WIRE_CHECKPOINT, weights_only=True)
    fingerprint = compute_fingerprint()
    assert compute_fingerprint() == fingerprint
    next(iter(checkpoint['state_dict'].values())).add_(1)
    assert compute_fingerprint() != fingerprint


def test_unusable_gpu_falls_back_to_onnx_runtime_with_a_notice(monkeypatch, capsys):
    monkeypatch.setattr(selection.shutil, 'which', lambda name: f'/usr/bin/{name}')
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: False)
    wires, boxes = load_predictors().values()
    assert {type(wires), type(boxes.detector), type(boxes.defect_detector)} == {OnnxPredictor}
    (notice,) = capsys.readouterr().err.splitlines()
    assert 'no CUDA device' in notice and 'ONNX Runtime' in notice


def test_usable_gpu_selects_pytorch(monkeypatch):
    monkeypatch.setattr(selection.shutil, 'which', lambda name: f'/usr/bin/{name}')
    monkeypatch.setattr(selection, 'find_cuda_error', lambda device: None)
    assert isinstance(load_predictors(['lines'])['lines'], PyTorchPredictor)


@pytest.mark.parametrize(
    ('base', 'heads', 'classes', 'expected_kinds'),
    [
        ('faster_rcnn/faster-rcnn', ['bbox_head'], ('cable', 'tower'), ('fittings',)),
        ('mask_rcnn/mask-rcnn', ['bbox_head', 'mask_head'], ('cable', 'wire'), ('lines',)),
        (
            'mask_rcnn/mask-rcnn',
            ['bbox_head', 'mask_head'],
            ('tower', 'cable'),
            ('lines', 'fittings'),
        ),
    ],
)
def test_upstream_detector_provides_the_kinds_of_its_classes(
    load_config, inputs, tmp_path, base, heads, classes, expected_kinds
):
    from mmdet.registry import MODELS

    (config := tmp_path / 'model.py').write_text(f"""
_base_ = 'mmdet::{base}_r50_fpn_1x_coco.py'
model = dict(
    backbone=dict(depth=18, base_channels=8, stem_channels=8),
    neck=dict(in_channels=[8, 16, 32, 64]),
    roi_head={ {head: dict(num_classes=2) for head in heads} },
    test_cfg=dict(rpn=dict(max_per_img=3), rcnn=dict(score_thr=0)),
)
pipeline = _base_.test_dataloader.dataset.pipeline
pipeline[1].scale = (96, 64)
test_dataloader = dict(dataset=dict(pipeline=pipeline))
""")
    torch.manual_seed(0)
    weights = MODELS.build(load_config(config).model).state_dict()
    meta = {'dataset_meta': {'classes': classes}}
    torch.save({'state_dict': weights, 'meta': meta}, checkpoint := tmp_path / 'model.pth')
    assert PyTorchPredictor(config, str(checkpoint), 'cpu', 0).kinds == expected_kinds

    if 'fittings' in expected_kinds:
        options = dict(config=config, checkpoint=checkpoint, min_score=0, only='fittings')
        (record,) = plinspect_mm.run(inputs / 'a.png', tmp_path / 'out', **options).records
        expected_labels = {'tower'} if 'lines' in expected_kinds else set(classes)
        assert {fitting['label'] for fitting in record['fittings']} == expected_labels
