import shutil

import pytest

import plinspect_mm
from plinspect_mm.errors import UsageError


def list_images(summary):
    return [record['image'] for record in summary.records]


@pytest.mark.parametrize('earlier_name', ['.', 'out', 'old/results'])
@pytest.mark.parametrize('current_name', ['in', 'in/out', 'elsewhere'])
def test_outputs_of_any_output_directory_are_skipped(inputs, tmp_path, earlier_name, current_name):
    plinspect_mm.fit(inputs, inputs / earlier_name)
    summary = plinspect_mm.fit(inputs, tmp_path / current_name)
    assert list_images(summary) == ['a.png', 'b.png']
    assert 'Skipped 6 earlier output files' in str(summary)


def test_edited_outputs_and_outputs_without_records_are_skipped(inputs, tmp_path):
    plinspect_mm.fit(inputs, edited := inputs / 'edited')
    shutil.copytree(edited, inputs / 'copy', ignore=shutil.ignore_patterns('.*', '*.jsonl'))
    (edited / 'overlays/a.jpg').write_bytes(b'edited')
    (edited / 'labelme/a.json').unlink()
    plinspect_mm.fit(inputs, edited, threshold=255)
    assert (edited / 'overlays-new/a.jpg').exists()
    assert list_images(plinspect_mm.fit(inputs, tmp_path / 'out')) == ['a.png', 'b.png']


def test_converted_dataset_is_skipped(inputs, tmp_path):
    plinspect_mm.fit(inputs, tmp_path / 'out')
    labels = shutil.copytree(tmp_path / 'out/labelme', tmp_path / 'copy/labelme')
    plinspect_mm.convert(labels, inputs / 'set', tile=(128, 128))
    assert list_images(plinspect_mm.fit(inputs, tmp_path / 'out')) == ['a.png', 'b.png']


def test_user_files_named_like_outputs_are_inputs(tmp_path, write_wire):
    names = ['frames/flight-20240101/000001.jpg', 'masks/a.png', 'overlays/a.jpg']
    for index, name in enumerate(names):
        write_wire(tmp_path / 'in' / name, 10 * index)
    (tmp_path / 'in/results.jsonl').write_text('{"loss": 0.3}')
    assert list_images(plinspect_mm.fit(tmp_path / 'in', tmp_path / 'out')) == names


def test_outputs_that_are_named_explicitly_are_inputs(inputs, tmp_path):
    plinspect_mm.fit(inputs, tmp_path / 'out')
    summary = plinspect_mm.fit(tmp_path / 'out/masks', tmp_path / 'second')
    assert list_images(summary) == ['a.png', 'b.png']


def test_saved_frames_are_inputs_only_when_their_directory_is_named(inputs, tmp_path, write_wire):
    plinspect_mm.fit(inputs / 'a.png', saved := inputs / 'saved')
    write_wire(saved / (frame_name := 'frames/clip-0123456789abcdef/000000.jpg'), 50)
    assert list_images(plinspect_mm.fit(inputs, tmp_path / 'out')) == ['a.png', 'b.png']
    assert list_images(plinspect_mm.fit(saved, tmp_path / 'out')) == [frame_name]


def test_summary_counts_unsupported_files_by_type(inputs, tmp_path):
    for name in ('c.HEIC', 'd.heic', 'e.DNG', 'f.cr3', 'flight.srt', '._c.HEIC'):
        (inputs / name).touch()
    expected = 'Skipped 4 files of unsupported type: 1 CR3, 1 DNG, 2 HEIC'
    for paths in (inputs, [inputs / 'a.png', *inputs.glob('[c-f].*')]):
        summary = plinspect_mm.fit(paths, tmp_path / 'out')
        assert (str(summary).splitlines()[1:], summary.failed) == ([expected], [])
    with pytest.raises(UsageError, match=r'No images .* 1 DNG'):
        plinspect_mm.fit(inputs / 'e.DNG', tmp_path / 'out')
