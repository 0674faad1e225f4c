"""Each kind of finding is kept until it is recomputed."""

import shutil

import pytest

import plinspect_mm


@pytest.mark.parametrize('order', [('lines', 'fittings'), ('fittings', 'lines')])
def test_two_partial_runs_equal_one_full_run(
    inputs, tmp_path, models, inspections, read_visible_files, order
):
    for kind in order:
        plinspect_mm.run(inputs, tmp_path / 'out', checkpoint=models, only=kind)
    plinspect_mm.run(inputs, tmp_path / 'out', checkpoint=models)
    assert sorted(inspections) == sorted((f'{name}.png', kind) for name in 'ab' for kind in order)
    summary = plinspect_mm.run(inputs, tmp_path / 'expected', checkpoint=models)
    assert str(summary).startswith('2 images (0 failed), 2 lines, 2 fittings')
    assert read_visible_files(tmp_path / 'out') == read_visible_files(tmp_path / 'expected')


def test_record_tells_none_found_from_not_inspected(inputs, tmp_path, models):
    summary = plinspect_mm.run(inputs, tmp_path / 'out', checkpoint=models, only='lines')
    assert (summary.records[0]['fittings'], [*summary.records[0]['inspected']]) == ([], ['lines'])
    assert '2 lines, fittings not inspected' in str(summary)

    options = dict(checkpoint=models, only='fittings', min_score=1)
    summary = plinspect_mm.run(inputs, tmp_path / 'out', **options)
    assert (summary.records[0]['fittings'], len(summary.records[0]['inspected'])) == ([], 2)
    assert '2 lines, 0 fittings' in str(summary)


def test_lines_are_kept_when_their_mask_was_deleted(inputs, tmp_path, models, inspections):
    plinspect_mm.run(inputs, out := tmp_path / 'out', checkpoint=models, only='lines')
    shutil.rmtree(out / 'masks')
    for _ in range(2):
        record, _ = plinspect_mm.run(inputs, out, checkpoint=models, only='fittings').records
    assert (len(record['lines']), len(record['fittings']), len(inspections)) == (1, 1, 4)
    assert not (out / 'masks').exists()
    plinspect_mm.run(inputs, out, checkpoint=models)
    assert (out / record['mask']).exists()


def test_only_changed_images_and_kinds_are_recomputed(
    inputs, tmp_path, models, inspections, write_wire
):
    def list_inspections(**options):
        inspections.clear()
        plinspect_mm.run(inputs, tmp_path / 'out', checkpoint=models, **options)
        return sorted(inspections)

    assert len(list_inspections()) == 2
    assert list_inspections() == list_inspections(only='lines') == []
    write_wire(inputs / 'a.png', 11)
    assert list_inspections() == [('a.png', 'lines', 'fittings')]
    (tmp_path / 'out/overlays/b.jpg').unlink()
    assert list_inspections() == [('b.png', 'lines', 'fittings')]
    list_inspections(only='fittings', min_score=0.1)
    assert list_inspections() == [('a.png', 'fittings'), ('b.png', 'fittings')]
