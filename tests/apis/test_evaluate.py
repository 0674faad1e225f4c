import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

import plinspect_mm
from plinspect_mm.cli import main
from plinspect_mm.errors import UsageError
from plinspect_mm.evaluation.functional.error_drawing import OUTCOME_BGR
from plinspect_mm.evaluation.offline import wire_scoring
from plinspect_mm.structures import rle
from plinspect_mm.utils.hashing import hash_file

WIRE = [[0.5, 40.5], [199.5, 40.5], [199.5, 49.5], [0.5, 49.5]]  # the rows 40 to 49
BOX = [20, 60, 40, 30]
SHAPES = [
    dict(label='Cable', points=WIRE),
    dict(label='Damper', shape_type='rectangle', points=[[20, 60], [60, 90]]),
]


@pytest.fixture(autouse=True)
def work_in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = Image.fromarray(content)
    if isinstance(content, Image.Image):
        content.save(path)
    else:
        path.write_text(json.dumps(content))
    return path


def make_mask(top=40, bottom=50, value=255):
    mask = np.zeros((100, 200), np.uint8)
    mask[top:bottom] = value
    return mask


def add_palette(indices, class_count=2):
    image = Image.fromarray(indices)
    image.putpalette(
        [0, 0, 0, 128, 0, 0, 0, 128, 0][: 3 * class_count] + [0] * 3 * (class_count - 3)
    )
    return image


def write_labelme(*stems, shapes=SHAPES):
    for index, stem in enumerate(stems):
        write(f'labels/{stem}.jpg', np.full((100, 200, 3), 50 + 9 * index, np.uint8))
        write(f'labels/{stem}.json', dict(shapes=shapes))


def write_coco(name='labels.json', **annotation):
    """Write two images, without their files, that each have one object."""
    images = [
        dict(id=n, file_name=f'{x}.jpg', width=200, height=100) for n, x in ((7, 'a'), (3, 'b'))
    ]
    categories = [dict(id=2, name='Cable'), dict(id=5, name='Damper')]
    entries = [dict(image_id=n, category_id=5, bbox=BOX) | annotation for n in (7, 3)]
    return write(name, dict(images=images, categories=categories, annotations=entries))


def write_run(*records):
    """Write the output directory of a run that found the wire and the box of each image."""
    lines = []
    for index, overrides in enumerate(records):
        write(f'run/masks/{index}.png', make_mask())
        record = dict(
            version=2,
            id=str(index),
            source=f'../labels/{overrides["image"]}',
            width=200,
            height=100,
            mask=f'masks/{index}.png',
            lines=[dict(points=[[0, 44.5], [199, 44.5]], width=10, score=0.9)],
            fittings=[dict(box=[20, 60, 60, 90], label='damper', score=0.8)],
        )
        lines.append(json.dumps(record | overrides) + '\n')
    Path('run/results.jsonl').write_text(''.join(lines))


def evaluate(predictions, labels='labels', **options):
    return plinspect_mm.evaluate(predictions, labels, 'out', **options)


def read_csv(name):
    return list(csv.DictReader(Path('out', name).read_text('utf-8-sig').splitlines()))


def test_command_writes_the_scores_tables_and_drawings_without_torch():
    write_labelme('a', '=<b>')
    Path('labels').rename('truth')
    write('masks/a.png', make_mask(45, 55))
    write('masks/=<b>.png', make_mask())
    program = 'import sys, plinspect_mm.cli as c; c.main(); assert "torch" not in sys.modules'
    arguments = ['evaluate', 'masks', '--labels', 'truth', '--out', 'out']
    assert b'75.00' in subprocess.check_output([sys.executable, '-c', program, *arguments])

    metrics = json.loads(Path('out/metrics.json').read_bytes())
    assert (metrics['wire/DSC'], metrics['wire/pooled_IoU'], len(metrics)) == (75, 60, 18)
    rows = [(row['image'], row['wire/DSC']) for row in read_csv('images.csv')]
    assert rows == [("'=<b>.jpg", '100.0'), ('a.jpg', '50.0')]
    (drawing,) = map(cv2.imread, Path('out/worst').iterdir())
    expected = [OUTCOME_BGR[name] for name in ('missed', 'true positive', 'false positive')]
    np.testing.assert_allclose(drawing[[42, 47, 52], 100], expected, atol=25)


@pytest.mark.parametrize(
    ('name', 'mask', 'options'),
    [
        ('a.png', make_mask(value=1), {}),
        ('A_pred.PNG', make_mask() > 0, {}),
        ('a.jpg.png', add_palette(make_mask(value=1)), {}),
        ('deep/a.png', np.dstack([make_mask()] * 3), {}),
        ('a.png', make_mask().astype(np.uint16) * 257, {}),
        ('a.jpg', make_mask(), {}),
        ('a.tif', make_mask() / np.float32(400) + np.float32(0.2), {}),
        ('a.png', cv2.resize(make_mask(value=1), (50, 50), interpolation=cv2.INTER_NEAREST), {}),
        ('a.png', make_mask().repeat(2, 0).repeat(2, 1), {}),
        ('a.png', make_mask(value=90) + make_mask(0, 9, 30), {'threshold': 50}),
        ('a.png', add_palette(make_mask(value=2) + make_mask(0, 9, 1), 3), {'wire_value': 2}),
    ],
)
def test_every_mask_encoding_gives_the_same_score(name, mask, options):
    write_labelme('a')
    write(f'masks/{name}', mask)
    result = evaluate('masks', **options)
    assert (result.metrics['wire/DSC'], result.failed) == (100, 0)


@pytest.mark.parametrize(
    ('mask', 'message'),
    [
        (add_palette(make_mask(value=2) + make_mask(0, 9, 1), 3), '--wire-value'),
        (make_mask().T.copy(), 'EXIF'),
        (255 - make_mask(), 'over half'),
        (None, 'truncated'),
    ],
)
def test_unusable_mask_is_a_failure_and_counts_as_empty(mask, message, capsys):
    write_labelme('a', 'b')
    content = write('masks/a.png', make_mask()).read_bytes()
    Path('masks/b.png').write_bytes(content[:-30]) if mask is None else write('masks/b.png', mask)
    assert main(['evaluate', 'masks', '--labels', 'labels', '--out', 'out']) == 1
    assert message in capsys.readouterr().out
    assert json.loads(Path('out/metrics.json').read_bytes())['wire/DSC'] == 50


def test_mask_of_an_unrotated_image_follows_its_orientation():
    write_labelme('a')
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new('RGB', (100, 200)).save('labels/a.jpg', exif=exif)
    write('masks/a.png', np.rot90(make_mask()).copy())
    assert evaluate('masks').metrics['wire/DSC'] == 100


def test_only_reviewed_images_of_a_run_are_labels(scene):
    write('images/a.png', scene[0][:360, 640:1280])
    plinspect_mm.run('images', 'run', only='lines')
    with pytest.raises(UsageError, match='left out 1'):
        evaluate('run', 'run')
    document = json.loads(Path('run/labelme/a.json').read_bytes())
    missed = dict(label='cable', shape_type='linestrip', points=[[0, 350], [200, 350]])
    write('run/labelme/a.json', document | {'shapes': [*document['shapes'], missed]})
    line_count = len(document['shapes'])
    expected_recall = 100 * line_count / (line_count + 1)
    assert evaluate('run', 'run').metrics['wire/cable_recall'] == pytest.approx(expected_recall)


def test_missing_masks_are_empty_unless_skipped_and_extra_ones_are_ignored():
    write_labelme('val/a', 'val/b', 'train/c')
    for name in ('a', 'other'):
        write(f'masks/{name}.png', make_mask())
    result = evaluate('masks')
    assert result.metrics['wire/DSC'] == 50
    for text in ('val/b.jpg: scored as empty', "['train']", 'without labels, such as other.png'):
        assert text in str(result)
    assert evaluate('masks', skip_missing=True).metrics['wire/DSC'] == 100


def test_equal_names_are_paired_by_directory_or_refused():
    write_labelme('north/1', 'south/1')
    write('masks/south/1.png', make_mask())
    write('masks/west/1.png', make_mask())
    evaluate('masks')
    assert [row['wire/DSC'] for row in read_csv('images.csv')] == ['0.0', '100.0']
    with pytest.raises(UsageError, match=r'north/1.jpg and labels/south/1.jpg'):
        evaluate('masks/south')


@pytest.mark.parametrize('label_format', ['binary', 'classes', 'rle'])
def test_labels_from_a_mask_keep_its_pixels(label_format):
    mask = cv2.line(np.zeros((100, 200), np.uint8), (0, 9), (199, 70), 1, 2)
    for name in 'ab':
        write(f'masks/{name}.png', mask)
    labels = 'labels'
    if label_format == 'rle':
        encoded = rle.encode(mask)
        encoded['counts'] = encoded['counts'].decode()
        labels = write_coco('labels/gt.json', category_id=2, segmentation=encoded)
    elif label_format == 'classes':
        write('labels/images/a.jpg', make_mask())
        write('labels/gt/a.png', mask + make_mask(90, 100, 2))
        Path('labels/classes.txt').write_text('background\ncable\nroad')
    else:
        write('labels/gt/a_mask.png', mask * 255)
    assert evaluate('masks', labels).metrics['wire/DSC'] == 100


def test_worker_processes_give_the_same_scores(monkeypatch):
    write_labelme('a', 'b')
    write('masks/a.png', make_mask(45, 55))
    expected = evaluate('masks').metrics
    monkeypatch.setattr(wire_scoring, '_MIN_PIXELS_PER_PROCESS', 1)
    assert evaluate('masks').metrics == expected


def test_run_directory_is_scored_on_the_images_and_classes_in_common():
    write_labelme('a', 'b', '<c>', 'not-inspected')
    spacer = dict(box=[0, 0, 9, 9], label='spacer', score=0.9)
    write_run(
        dict(image='a.jpg'),
        dict(image='b.jpg', error='truncated'),
        dict(image='<c>.jpg', fittings=[spacer], inspected={'fittings': ''}),
    )
    result = evaluate('run')
    assert result.metrics['wire/DSC'] == result.metrics['wire/cable_recall'] == 50
    assert result.metrics['coco/bbox_mAP_50'] == pytest.approx(34 / 101)
    for text in (
        'not labeled: spacer',
        'lowest box score is 0.8',
        'wires on 2 images and boxes on 3',
    ):
        assert text in str(result)
    (row,) = read_csv('classes.csv')
    assert (row['class'], row['best_threshold'], row['F1']) == ('Damper', '0.8', '0.5')
    page = Path('out/evaluation.html').read_text()
    assert '&lt;c&gt;.jpg' in page
    assert '<c>' not in page


def test_run_on_renamed_or_resized_copies_is_paired():
    write_labelme('a', 'b')
    half_box = dict(box=[10, 30, 30, 45], label='hammer', score=0.8)
    write_run(
        dict(image='renamed.jpg', content_hash=hash_file(Path('labels/a.jpg'))),
        dict(image='b.jpg', source='../b.jpg', width=100, height=50, fittings=[half_box]),
    )
    result = evaluate('run', classes=['damper'], rename={'Hammer': 'damper'})
    assert (result.metrics['coco/bbox_mAP'], result.wires) == (1, None)


def test_released_output_directory_is_scored():
    shutil.copytree(Path(__file__).parents[1] / 'inference/released', 'released')
    shutil.copy('released/in/wires.jpg', write('labels/masks/wires.png', make_mask()).parents[1])
    shutil.copy('released/out/masks/wires.png', 'labels/masks')
    result = evaluate('released/out')
    assert (result.metrics['wire/DSC'], result.metrics['wire/line_F1']) == (100, 100)


@pytest.mark.parametrize(
    'image_keys', [dict(image_id='7'), dict(image_id='a'), dict(image_id=3, file_name='a.jpg')]
)
def test_coco_results_use_the_ids_of_the_labels(image_keys):
    results = write('results.json', [dict(image_keys, category_id=5, bbox=BOX, score=0.05)])
    result = evaluate(results, write_coco())
    assert result.metrics['coco/bbox_mAP_50'] == pytest.approx(51 / 101)
    assert [row['boxes/missed'] for row in read_csv('images.csv')] == ['0', '1']
    assert 'lowest box score' not in str(result)


def test_coco_file_with_scores_needs_no_coco_labels():
    write_labelme('a', 'b')
    results = write_coco(
        'results.json', category_id=2, segmentation=[np.ravel(WIRE).tolist()], score=0.9
    )
    assert evaluate(results).metrics['wire/DSC'] == 100


def test_empty_coco_results_score_zero():
    assert evaluate(write('results.json', []), write_coco()).metrics['coco/bbox_mAP'] == 0


@pytest.mark.parametrize(
    ('overrides', 'message'),
    [
        (dict(category_id=0), r'category_id 0 is not one of \[2, 5\]'),
        (dict(image_id=99), 'no prediction for any labeled image'),
        (dict(bbox=[1, 2, 3]), 'x, y, width, height'),
        (dict(score='NaN'), 'finite'),
    ],
)
def test_invalid_coco_results_are_refused(overrides, message):
    entry = dict(image_id=7, category_id=5, bbox=BOX, score=0.5) | overrides
    with pytest.raises(UsageError, match=message):
        evaluate(write('results.json', [entry]), write_coco())
    assert not Path('out').exists()


def test_masks_against_box_labels_are_refused():
    write('masks/a.png', make_mask())
    with pytest.raises(UsageError, match='masks has wires'):
        evaluate('masks', write_coco())


def test_differences_have_paired_bootstrap_intervals():
    stems = [str(index) for index in range(16)]
    write_labelme(*stems)
    write_run(*(dict(image=f'{stem}.jpg') for stem in stems))
    for index, stem in enumerate(stems):
        write(f'new/masks/{stem}.png', make_mask(45, 55) if index % 2 else make_mask())
    result = evaluate(['run', 'new/masks', 'run'])
    assert json.loads(Path('out/metrics.json').read_bytes()) == result.scores
    assert list(result.scores) == ['run', 'masks', 'run (3)']

    differences = {(x.prediction, x.metric): x[3:] for x in result.differences}
    # Half of the images lose 50 points, and a binomial count of 16 is within 4 of its mean.
    assert differences['masks', 'wire/DSC'] == pytest.approx((-25, -37.5, -12.5), abs=3.2)
    for metric in ('wire/line_F1', 'wire/pooled_DSC', 'coco/bbox_mAP_50'):
        assert differences['run (3)', metric] == (0, 0, 0)
    assert len(read_csv('differences.csv')) == len(differences)


def test_rerun_replaces_only_its_own_unedited_files():
    write_labelme('a')
    write('masks/a.png', make_mask(0, 9))
    evaluate(['masks', 'masks'])
    write('masks/a.png', make_mask())
    evaluate('masks')
    names = {path.name for path in Path('out').rglob('[!.]*.*')}
    assert names == {'metrics.json', 'images.csv', 'evaluation.html'}
    Path('out/images.csv').write_text('my notes')
    with pytest.raises(UsageError, match=r'images.csv was edited'):
        evaluate('masks')
    assert Path('out/images.csv').read_text() == 'my notes'
