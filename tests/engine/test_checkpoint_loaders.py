import json
import pickle

import pytest
import torch
from mmengine.logging import HistoryBuffer
from mmengine.runner import CheckpointLoader

from plinspect_mm.engine import checkpoint_loaders, load_model
from plinspect_mm.errors import UsageError
from plinspect_mm.paths import WIRE_CHECKPOINT, WIRE_CONFIG


class PickledCall:
    """Unpickles as `function(*args)`."""

    def __init__(self, function, *args):
        self.call = function, args

    def __reduce__(self):
        return self.call


def save_and_load(value, tmp_path):
    torch.save({'value': value}, tmp_path / 'a.pth')
    return CheckpointLoader.load_checkpoint(str(tmp_path / 'a.pth'))['value']


def test_log_history_loads(tmp_path):
    assert save_and_load(HistoryBuffer([1.0, 3.0], [1, 1]), tmp_path).statistics('mean') == 2


def test_checkpoint_cannot_look_up_other_attributes(tmp_path):
    with pytest.raises(pickle.UnpicklingError) as error:
        save_and_load(PickledCall(getattr, HistoryBuffer, '__init__'), tmp_path)
    assert '__init__' in str(error.value.__cause__)


@pytest.mark.parametrize(
    'uri',
    [
        'hub/checkpoints/a.pth',
        'plinspect_mm://hub/checkpoints/a.pth',
        'https://example.invalid/a.pth',
        'open-mmlab://local',
        'open-mmlab://remote',
    ],
)
def test_loader_calls_no_function_even_if_torch_is_told_to(tmp_path, monkeypatch, uri):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv('TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD', '1')
    monkeypatch.setenv('TORCH_HOME', str(tmp_path))
    monkeypatch.setenv('MMENGINE_HOME', str(tmp_path))
    monkeypatch.setattr(checkpoint_loaders, 'PACKAGE_DIR', tmp_path)
    sources = {'local': 'hub/checkpoints/a.pth', 'remote': 'https://example.invalid/a.pth'}
    (tmp_path / 'open_mmlab.json').write_text(json.dumps(sources))
    (cache := tmp_path / 'hub/checkpoints').mkdir(parents=True)  # so that nothing is downloaded
    torch.save({'value': PickledCall(open, str(tmp_path / 'created'), 'w')}, cache / 'a.pth')

    with pytest.raises(pickle.UnpicklingError):
        CheckpointLoader.load_checkpoint(uri)
    assert not (tmp_path / 'created').exists()


def test_no_upstream_loader_that_calls_torch_load_is_registered():
    loaders = CheckpointLoader._schemes.values()
    assert [
        loader.__name__
        for loader in loaders
        if loader.__module__.startswith('mmengine') and 'load' in loader.__code__.co_names
    ] == []


def test_inferencer_does_not_execute_a_stored_config(tmp_path):
    from mmdet.apis import DetInferencer

    torch.save({'meta': {'cfg': f'open({str(tmp_path / "created")!r}, "w")'}}, tmp_path / 'a.pth')
    with pytest.raises(ValueError, match='Pass the config'):
        DetInferencer(weights=str(tmp_path / 'a.pth'))
    assert not (tmp_path / 'created').exists()


def test_load_model_names_a_truncated_checkpoint(load_config, tmp_path):
    (path := tmp_path / 'a.pth').write_bytes(WIRE_CHECKPOINT.read_bytes()[:50_000])
    with pytest.raises(UsageError, match=r'a\.pth is damaged'):
        load_model(WIRE_CONFIG, str(path))


def test_load_model_uses_cpu_if_a_cuda_operation_fails(load_config, broken_cuda, capsys):
    model = load_model(WIRE_CONFIG, str(WIRE_CHECKPOINT))
    assert next(model.parameters()).device.type == 'cpu'
    assert broken_cuda in capsys.readouterr().err
