"""Review decisions and LabelMe edits: how they reach the tables and `convert`, and survive."""

import json
import shutil

import pytest
from PIL import Image, PngImagePlugin

import plinspect_mm
from plinspect_mm.errors import UsageError
from plinspect_mm.inference import FindingsIndex, update_reports
from plinspect_mm.inference.findings_index import UnknownFindingError
from plinspect_mm.structures.findings import list_models, rank_for_review

INSULATOR = (10, 50, 110, 90), 'insulator', 0.9
BROKEN = (20, 60, 40, 80), 'broken', 0.5
DAMPER = (200, 60, 240, 80), 'damper', 0.7
DETECTIONS = [INSULATOR, BROKEN, DAMPER]


def shift_box(detection, offset):
    (left, top, right, bottom), label, score = detection
    return (left + offset, top, right + offset, bottom), label, score


def get_image(index, name='a.png'):
    return next(image for image in index.images.values() if image.record['image'] == name)


def decide(index, class_name, name='a.png', **changes):
    image = get_image(index, name)
    finding = next(finding for finding in image.findings if finding.label == class_name)
    return index.decide_finding(image.id, finding.id, **changes)


def list_states(directory):
    return [(x.label, x.state) for x in get_image(FindingsIndex(directory)).findings]


def save_in_labelme(path, edit_shapes=list, **values):
    """Rewrite a file as LabelMe 7 does: it keeps unknown keys, and adds its own to each shape."""
    document = json.loads(path.read_bytes())
    shapes = [{'description': '', 'mask': None} | x for x in edit_shapes(document['shapes'])]
    document |= {'version': '7.9.1', 'shapes': shapes, **values}
    path.write_text(json.dumps(document, indent=2, ensure_ascii=False), 'utf-8', newline='\r\n')


@pytest.fixture
def out(inputs, tmp_path, run_with_boxes):
    run_with_boxes(inputs, tmp_path / 'out', DETECTIONS)
    return tmp_path / 'out'


def test_decisions_reach_the_table_and_two_tabs_keep_each_others(out, read_rows):
    first_tab, second_tab = FindingsIndex(out), FindingsIndex(out)
    decide(first_tab, 'broken', state='rejected')
    decide(second_tab, 'broken', note='=shadow\n阴影')
    decide(second_tab, 'damper', label='Broken')
    assert first_tab.refresh() == {get_image(first_tab).id}
    assert first_tab.refresh() == set()
    update_reports(first_tab)
    assert read_rows(out, 'class', 'predicted_class', 'defect', 'review_state', 'note')[:4] == [
        ('insulator', 'insulator', 'False', 'unreviewed', ''),
        ('broken', 'broken', 'True', 'rejected', "'=shadow\n阴影"),
        ('Broken', 'damper', 'True', 'accepted', ''),
        ('insulator', 'insulator', 'False', 'unreviewed', ''),
    ]


def test_undo_withdraws_one_decision_and_unmarking_its_acceptances(out):
    index = FindingsIndex(out)
    relabeling = decide(index, 'damper', label='spacer')
    decide(index, 'broken', state='rejected')
    index.undo_decision(relabeling.id)
    index.mark_reviewed(get_image(index).id)
    assert [state for _, state in list_states(out)] == ['accepted', 'rejected', 'accepted']
    index.mark_reviewed(get_image(index).id, False)
    assert list_states(out)[1:] == [('broken', 'rejected'), ('damper', 'unreviewed')]
    assert not get_image(index).is_reviewed
    with pytest.raises(UnknownFindingError):
        index.undo_decision(relabeling.id)


@pytest.mark.parametrize('changes', [{}, {'state': 'ok'}, {'label': ' '}, {'note': 'x' * 10_001}])
def test_invalid_decision_is_not_stored(out, changes):
    with pytest.raises(UsageError):
        decide(FindingsIndex(out), 'broken', **changes)
    assert not (out / 'decisions.jsonl').exists()


def test_partial_line_of_a_kill_is_dropped_and_a_later_version_refused(out):
    decide(FindingsIndex(out), 'broken', state='rejected')
    line = (path := out / 'decisions.jsonl').read_bytes()
    path.write_bytes(line + line[:70])
    decide(FindingsIndex(out), 'damper', state='accepted')
    assert list_states(out)[1:] == [('broken', 'rejected'), ('damper', 'accepted')]
    path.write_bytes(line + line.replace(b'"version": 1', b'"version": 2'))
    with pytest.raises(UsageError, match='line 2 is not a review decision'):
        FindingsIndex(out)


def test_decisions_follow_findings_that_another_model_shifts_or_drops(inputs, out, run_with_boxes):
    index = FindingsIndex(out)
    decide(index, 'broken', state='rejected')
    decide(index, 'damper', label='spacer')
    index.mark_reviewed(get_image(index).id)
    expected_ids = {finding.id for finding in get_image(index).findings}
    run_with_boxes(
        inputs, out, [shift_box(BROKEN, 3), shift_box(BROKEN, 60), shift_box(INSULATOR, 5)]
    )
    index.refresh()
    findings = get_image(index).findings
    assert [(x.label, x.state, x.box[0]) for x in findings] == [
        ('broken', 'rejected', 23),
        ('broken', 'unreviewed', 80),
        ('insulator', 'accepted', 10),
        ('spacer', 'accepted', 200),
    ]
    assert expected_ids < {finding.id for finding in findings}


def test_rejected_duplicate_does_not_reject_its_neighbor_after_a_rerun(inputs, out, run_with_boxes):
    detections = [BROKEN, (shift_box(BROKEN, 2)[0], 'broken', 0.35)]
    run_with_boxes(inputs, out, detections)
    image = get_image(index := FindingsIndex(out))
    index.decide_finding(image.id, image.findings[1].id, state='rejected')
    run_with_boxes(inputs, out, detections, min_score=0.4)
    assert list_states(out) == [('broken', 'unreviewed'), ('broken', 'rejected')]


def test_decisions_survive_geotagging_and_a_move(inputs, out, run_with_boxes, tmp_path):
    decide(index := FindingsIndex(out), 'broken', state='rejected')
    (metadata := PngImagePlugin.PngInfo()).add_text('Author', 'x')
    Image.open(inputs / 'a.png').save(inputs / 'a.png', pnginfo=metadata)
    run_with_boxes(inputs, out := out.rename(tmp_path / 'moved'), DETECTIONS)
    assert get_image(FindingsIndex(out)).id != get_image(index).id
    assert ('broken', 'rejected') in list_states(out)


def test_decision_on_a_wire_follows_it_and_not_its_neighbor(tmp_path, write_wire):
    plinspect_mm.fit(write_wire(tmp_path / 'a.png', 10), out := tmp_path / 'out')
    decide(FindingsIndex(out), 'cable', state='rejected')
    (record,) = map(json.loads, (out / 'results.jsonl').read_text().splitlines())
    lines = [record['lines'][0] | {'points': [[5, row], [280, row]]} for row in (20, 13)]
    (out / 'results.jsonl').write_text(json.dumps(record | {'lines': lines}))
    plinspect_mm.fit(tmp_path / 'a.png', out)
    (out / 'labelme/a.json').unlink()
    assert list_states(out) == [('cable', 'unreviewed'), ('cable', 'rejected')]


def test_labelme_edits_apply_and_do_not_hide_a_later_models_defect(inputs, out, run_with_boxes):
    def edit_shapes(shapes):
        insulator, _, damper = shapes
        nest = dict(label='鸟巢', shape_type='polygon', points=[[1, 1], [9, 1], [9, 9]])
        return [insulator, damper | {'label': 'spacer'}, nest | {'description': 'large'}]

    save_in_labelme(out / 'labelme/a.json', edit_shapes)
    edited = (out / 'labelme/a.json').read_bytes()
    expected = [('insulator', 'accepted'), ('broken', 'rejected'), ('spacer', 'accepted')]
    assert list_states(out) == [*expected, ('鸟巢', 'accepted')]
    assert get_image(FindingsIndex(out)).findings[-1].note == 'large'
    for offset in (1, 2):
        run_with_boxes(
            inputs, out, [*(shift_box(x, offset) for x in DETECTIONS), shift_box(BROKEN, 60)]
        )
        assert list_states(out) == [*expected, ('broken', 'unreviewed'), ('鸟巢', 'accepted')]
    assert (out / 'labelme/a.json').read_bytes() == edited


def test_later_of_a_decision_and_a_labelme_edit_wins(out):
    index = FindingsIndex(out)
    decide(index, 'broken', state='rejected')
    decide(index, 'damper', state='accepted')
    save_in_labelme(out / 'labelme/a.json', lambda shapes: shapes[:2])
    assert list_states(out)[1:] == [('broken', 'rejected'), ('damper', 'rejected')]
    index.refresh()
    decide(index, 'damper', state='accepted')
    assert list_states(out)[2] == ('damper', 'accepted')


def test_saving_without_a_change_verifies_only_with_the_flag(out, convert_labels):
    save_in_labelme(out / 'labelme/a.json')
    save_in_labelme(out / 'labelme/b.json', flags={'reviewed': True})
    assert convert_labels(out) == {'b': {'insulator', 'broken', 'damper'}}


def test_file_that_labelme_creates_is_read_and_a_backup_is_not(out, convert_labels):
    shutil.copy(out / 'labelme/b.json', out / 'labelme/b - Copy.json')
    nest = dict(label='nest', shape_type='rectangle', points=[[1, 2], [19, 18]])
    document = {'shapes': [nest], 'imagePath': '..\\..\\in\\a.png'}
    (out / 'labelme/a.png.json').write_text(json.dumps(document))
    assert convert_labels(out / 'labelme') == {'a': {'nest'}}
    assert list_states(out)[2:] == [('damper', 'unreviewed'), ('nest', 'accepted')]


def test_truncated_labelme_file_is_reported_and_not_trained_on(out, capsys, convert_labels):
    index = FindingsIndex(out)
    for image_id in index.images:
        index.mark_reviewed(image_id)
    (out / 'labelme/a.json').write_text('{"shapes": [')
    update_reports(index)
    assert 'a.json: some of its edits are not applied: not valid JSON' in capsys.readouterr().err
    assert convert_labels(out).keys() == {'b'}


@pytest.mark.parametrize('name', ['out', 'out/labelme', '.'])
def test_convert_takes_only_verified_images(
    inputs, out, run_with_boxes, write_wire, add_nest, tmp_path, tmp_path_factory, name
):
    dataset = tmp_path_factory.mktemp('dataset') / 'set'
    for row in (50, 70):
        write_wire(inputs / f'{row}.png', row)
    run_with_boxes(inputs, out, DETECTIONS, only=None)
    with pytest.raises(UsageError, match=r'left out 4 .* `plinspect review'):
        plinspect_mm.convert(tmp_path / name, dataset)
    index = FindingsIndex(out)
    for image_name in ('a.png', 'b.png', '50.png'):
        decide(index, 'broken', image_name, state='rejected')
    decide(index, 'damper', label='spacer')
    index.mark_reviewed(get_image(index).id)
    add_nest(out / 'labelme/b.json')
    result = plinspect_mm.convert(tmp_path / name, dataset)
    assert {x.path.name: sorted(label.name for label in x.labels) for x in result.photos} == {
        'a.png': ['cable', 'insulator', 'spacer'],
        'b.png': ['cable', 'damper', 'insulator', 'nest'],
    }
    assert 'Took 2 reviewed or edited images, and left out 2 that are neither (1 with' in str(
        result
    )
    assert (len(list(dataset.glob('config*.py'))), result.notes.lines) == (2, [])
    assert result.model.absent_classes == ['broken']


def test_records_name_the_model_and_rank_near_misses_first(inputs, tmp_path, run_with_boxes):
    def detect_boxes(image):
        return [(BROKEN[0], 'bolt', 0.06 if image[10].any() else 0.27), INSULATOR]

    run_with_boxes(inputs, out := tmp_path / 'out', detect_boxes)
    index = FindingsIndex(out)
    ranking = [(x.record['image'], x.uncertainty) for x in rank_for_review(index.images.values())]
    assert ranking == [
        ('b.png', round((0.9 + 1 / 7) / 3, 3)),
        ('a.png', round((0.2 + 1 / 7) / 3, 3)),
    ]
    (model,) = list_models(index.images.values())
    assert (model['name'], model['min_score'], model['image_count']) == ('boxes.onnx', 0.3, 2)


def test_crops_are_replaced_restored_and_never_inputs(inputs, run_with_boxes):
    def list_crops(detections):
        records = run_with_boxes(inputs, out, detections).records
        paths = {out / x['crop'] for record in records for x in record['fittings'] if 'crop' in x}
        assert (len(records), len(paths)) == (2, 2)
        return sorted(paths)

    out = inputs / 'out'
    edited_path, _ = list_crops(DETECTIONS)
    edited_path.write_bytes(b'edited')
    list_crops([shift_box(BROKEN, 9)])[0].unlink()
    paths = list_crops([shift_box(BROKEN, 9)])
    assert set(out.glob('crops/*/*')) == {edited_path, *paths}
