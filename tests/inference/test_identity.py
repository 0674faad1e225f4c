"""An image is identified by its content, wherever it and the output directory are."""

import json
import os
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD

import plinspect_mm
from plinspect_mm.inference import jobs


def get_wire_rows(records):
    return [record['lines'][0]['points'][0][1] - 1.5 for record in records]


def resolve_link(labelme_path):
    return (labelme_path.parent / json.loads(labelme_path.read_bytes())['imagePath']).resolve()


@pytest.mark.parametrize('change', ['directory', 'file', 'output', 'all'])
def test_moves_and_renames_repeat_nothing_and_corrections_convert(
    inputs, tmp_path, inspections, read_records, add_nest, convert_labels, change
):
    plinspect_mm.fit(inputs, out := tmp_path / 'out')
    ids = [record['id'] for record in read_records(out)]
    shapes = json.loads(add_nest(out / 'labelme/a.json').read_bytes())['shapes']
    image_path = inputs / 'a.png'
    if change in ('file', 'all'):
        image_path = image_path.rename(inputs / 'a1.png')
    if change in ('directory', 'all'):
        inputs = inputs.rename(tmp_path / '航线 7')
        image_path = inputs / image_path.name
    if change in ('output', 'all'):
        (tmp_path / 'archive').mkdir()
        out = out.rename(tmp_path / 'archive/out')

    inspections.clear()
    plinspect_mm.fit(inputs, out)
    assert inspections == []
    assert [record['id'] for record in read_records(out)] == ids
    assert len((out / 'findings.csv').read_text().splitlines()) == 4  # with the nest
    assert sorted(path.name for path in out.glob('labelme*/*')) == ['a.json', 'b.json']
    assert json.loads((out / 'labelme/a.json').read_bytes())['shapes'] == shapes
    assert resolve_link(out / 'labelme/a.json') == image_path
    assert convert_labels(out / 'labelme') == {image_path.stem: {'cable', 'nest'}}


def test_moving_the_output_directory_relinks_images_of_earlier_runs(
    inputs, tmp_path, write_wire, read_records
):
    (inputs / 'empty.png').touch()
    plinspect_mm.fit(inputs, tmp_path / 'out')
    (tmp_path / 'archive').mkdir()
    out = (tmp_path / 'out').rename(tmp_path / 'archive/out')
    plinspect_mm.fit(write_wire(tmp_path / 'c.png', 50), out)
    assert resolve_link(out / 'labelme/a.json') == inputs / 'a.png'
    assert [(out / record['source']).is_file() for record in read_records(out)] == [True] * 4


def test_swapped_file_names_swap_links_and_not_findings(inputs, tmp_path, add_nest, read_records):
    plinspect_mm.fit(inputs, out := tmp_path / 'out')
    add_nest(out / 'labelme/a.json')
    for old_name, new_name in ('ac', 'ba', 'cb'):
        (inputs / f'{old_name}.png').rename(inputs / f'{new_name}.png')
    assert get_wire_rows(plinspect_mm.fit(inputs, out).records) == [30, 10]
    assert resolve_link(out / 'labelme/a.json') == inputs / 'b.png'
    assert not any('source_replaced' in record for record in read_records(out))


def test_second_memory_card_with_the_same_names_keeps_the_first(
    inputs, tmp_path, write_wire, read_records, add_nest, convert_labels, inspections, capsys
):
    plinspect_mm.fit(inputs, out := tmp_path / 'out')
    corrected_path = add_nest(out / 'labelme/a.json')
    first_card = inputs.rename(tmp_path / 'first')
    for name, row in (('a.png', 50), ('b.png', 70)):
        status = (first_card / name).stat()  # a camera whose clock was reset
        os.utime(write_wire(inputs / name, row), ns=(status.st_atime_ns, status.st_mtime_ns))
    plinspect_mm.fit(inputs, out)

    records = read_records(out)
    assert get_wire_rows(records) == [10, 30, 50, 70]
    assert len({record['mask'] for record in records}) == 4
    assert [record.get('source_replaced') for record in records] == [True, True, None, None]
    assert 'kept the results of 2 images' in capsys.readouterr().err
    assert not resolve_link(corrected_path).exists()
    with pytest.raises(ValueError, match='Took 1'):  # and not with the second card's image
        convert_labels(out / 'labelme')

    inspections.clear()
    plinspect_mm.fit(first_card, out)
    assert inspections == []
    assert resolve_link(corrected_path) == first_card / 'a.png'
    assert 'nest' in corrected_path.read_text()
    assert not any('source_replaced' in record for record in read_records(out))


def test_replaced_image_falls_back_to_its_copy(inputs, tmp_path, write_wire):
    plinspect_mm.fit(backup := shutil.copytree(inputs, tmp_path / 'backup'), tmp_path / 'out')
    plinspect_mm.fit(inputs, tmp_path / 'out')
    plinspect_mm.fit(write_wire(inputs / 'a.png', 50), tmp_path / 'out')
    assert resolve_link(tmp_path / 'out/labelme/a.json') == backup / 'a.png'


def test_identical_files_share_one_record(inputs, tmp_path, inspections, read_records):
    shutil.copy(inputs / 'a.png', inputs / 'copy.png')
    for _ in range(2):
        summary = plinspect_mm.fit(inputs, tmp_path / 'out')
        assert [record['image'] for record in summary.records] == ['a.png', 'b.png', 'copy.png']
        assert get_wire_rows(summary.records) == [10, 30, 10]
        assert str(summary).startswith('2 images (0 failed), 2 lines')
        assert 'Skipped 1 duplicate file' in str(summary)
        copies = [record.get('copies') for record in read_records(tmp_path / 'out')]
        assert copies == [['../in/copy.png'], None]
    assert len(inspections) == 2

    (inputs / 'a.png').unlink()
    plinspect_mm.fit(inputs, tmp_path / 'out')
    locations = {record['image']: record.get('copies') for record in read_records(tmp_path / 'out')}
    assert (locations, len(inspections)) == ({'b.png': None, 'copy.png': None}, 2)


def test_blank_masks_of_different_images_keep_their_own_records(tmp_path, read_records):
    for name in ('a.png', 'b.png'):
        cv2.imwrite(tmp_path / name, np.zeros((20, 30), np.uint8))
    plinspect_mm.fit(tmp_path, out := tmp_path / 'out')
    assert [record['mask'] for record in read_records(out)] == ['masks/a.png', 'masks/b.png']


def test_geotagging_a_file_updates_its_record(inputs, tmp_path, read_records, add_nest):
    plinspect_mm.fit(inputs, out := tmp_path / 'out')
    corrected_path = add_nest(out / 'labelme/a.json')
    exif = Image.Exif()
    exif[IFD.GPSInfo] = {
        GPS.GPSLatitude: (10, 30, 0),
        GPS.GPSLatitudeRef: 'N',
        GPS.GPSLongitude: (20, 0, 0),
        GPS.GPSLongitudeRef: 'E',
    }
    Image.open(inputs / 'a.png').save(inputs / 'a.png', exif=exif)
    plinspect_mm.fit(inputs, out)
    first, _ = read_records(out)
    assert (first['camera_position']['latitude'], first['labelme']) == (10.5, 'labelme/a.json')
    assert json.loads(corrected_path.read_bytes())['imageHash'] == first['content_hash']


def test_rerun_reads_only_files_whose_metadata_changed(inputs, tmp_path, monkeypatch, inspections):
    plinspect_mm.fit(inputs, tmp_path / 'out')
    hashed_paths, hash_file = [], jobs.hash_file
    monkeypatch.setattr(
        jobs, 'hash_file', lambda path: hashed_paths.append(path) or hash_file(path)
    )
    os.utime(inputs / 'b.png', (0, 0))
    for _ in range(2):
        plinspect_mm.fit(inputs, tmp_path / 'out')
    assert (hashed_paths, len(inspections)) == ([inputs / 'b.png'], 2)


def test_error_record_follows_its_file_until_it_is_repaired(
    inputs, tmp_path, write_wire, read_records
):
    def list_failed(directory):
        plinspect_mm.fit(directory, tmp_path / 'out')
        return [record['source'] for record in read_records(tmp_path / 'out') if 'error' in record]

    for name in ('c.png', 'd.png'):
        (inputs / name).write_text('not an image')
    assert list_failed(inputs) == ['../in/c.png', '../in/d.png']
    moved = inputs.rename(tmp_path / 'moved')
    assert list_failed(moved) == ['../moved/c.png', '../moved/d.png']
    write_wire(moved / 'c.png', 50)
    assert list_failed(moved) == ['../moved/d.png']


def test_findings_are_kept_when_their_file_becomes_unreadable(inputs, tmp_path, read_records):
    plinspect_mm.fit(inputs / 'a.png', out := tmp_path / 'out')
    (inputs / 'a.png').write_bytes(b'')
    assert len(plinspect_mm.fit(inputs / 'a.png', out).failed) == 1
    kept, failed = read_records(out)
    assert (len(kept['lines']), (out / kept['mask']).exists(), 'error' in failed) == (1, True, True)


def test_unknown_keys_of_a_record_survive_an_update(inputs, tmp_path, read_records):
    (record,) = plinspect_mm.fit(inputs / 'a.png', out := tmp_path / 'out').records
    (out / 'results.jsonl').write_text(json.dumps(record | {'note': 'checked'}))
    plinspect_mm.fit(inputs.rename(tmp_path / 'moved'), out, preset='paper')
    assert read_records(out)[0]['note'] == 'checked'


def write_video(path, row):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*'MJPG'), 10, (160, 96))
    frame = np.zeros((96, 160, 3), np.uint8)
    frame[row : row + 4] = 255
    writer.write(frame)
    writer.release()
    return path


def test_video_frames_are_identified_by_content(tmp_path, models, inspections, read_records):
    def run_video(videos):
        plinspect_mm.run(videos, out, checkpoint=models)
        return [(record['video'], record['time']) for record in read_records(out)]

    out = tmp_path / 'out'
    video = write_video(tmp_path / 'a.avi', 10)
    assert run_video(video) == [('../a.avi', 0)]
    renamed = video.rename(tmp_path / 'b.avi')
    assert run_video([renamed, shutil.copy(renamed, tmp_path / 'c.avi')]) == [('../b.avi', 0)]
    assert (len(inspections), len(list(out.glob('frames/*')))) == (1, 1)
    run_video(write_video(renamed, 50))
    assert get_wire_rows(read_records(out)) == pytest.approx([10, 50], abs=0.5)


def test_edited_frame_is_not_overwritten(tmp_path):
    video = write_video(tmp_path / 'a.avi', 10)
    (frame,) = plinspect_mm.frames(video, tmp_path / 'out').sources
    frame.path.write_bytes(b'edited')
    plinspect_mm.frames(video, tmp_path / 'out')
    assert frame.path.read_bytes() == b'edited'
