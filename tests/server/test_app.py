"""The routes and the guards of the review server, through Flask's test client."""

import csv
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base

from plinspect_mm.server.app import create_app
from plinspect_mm.server.session import ReviewSession

RELEASED = Path(__file__).parents[1] / 'inference/released'


def create_client(directory):
    return create_app(ReviewSession(directory), 'token').test_client()


def get_images(client, revision=0):
    update = client.get(f'/token/api/changes/{revision}').json
    return {image['image']: image for image in update['images']}


def get_original(client, name):
    return client.get(f'/token/api/images/{get_images(client)[name]["id"]}/original')


def decode_image(content):
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    return cv2.imdecode(np.frombuffer(content, np.uint8), flags)


@pytest.fixture
def client(inspected_flight):
    return create_client(inspected_flight)


@pytest.fixture
def defect_url(client):
    image = get_images(client)['d.jpg']
    return f'/token/api/images/{image["id"]}/findings/{image["findings"][1]["id"]}'


def test_changes_hold_only_the_images_that_changed(client, defect_url):
    revision = client.get('/token/api/changes/0').json['revision']
    assert client.get(f'/token/api/changes/{revision}').json is None
    client.patch(defect_url, json={'state': 'rejected'})
    update = client.get(f'/token/api/changes/{revision}').json
    assert [image['image'] for image in update['images']] == ['d.jpg']
    assert update['overview']['object_counts'] == [['insulator', 3], ['broken', 1]]


def test_changes_include_a_rerun_and_a_labelme_edit(client, inspected_flight, inspect_images):
    revision = client.get('/token/api/changes/0').json['revision']
    inspect_images({'a.jpg': [('broken', 0.8, (1, 1, 9, 9))]})
    path = inspected_flight / 'labelme/b.json'
    shape = dict(label='broken', shape_type='rectangle', points=[[1, 2], [19, 18]])
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {'shapes': [shape]}))
    images = get_images(client, revision)
    assert [name for name in images if images[name]['condition'] == 'defects'] == ['a.jpg', 'b.jpg']
    assert client.get(f'/token/{images["a.jpg"]["findings"][0]["crop"]}').status_code == 200


def test_downloaded_table_has_the_latest_decision(client, defect_url, inspected_flight):
    (inspected_flight / 'findings.csv').write_text('edited')
    client.patch(defect_url, json={'note': 'replace it'})
    rows = csv.DictReader(client.get('/token/findings.csv').text.splitlines())
    assert [row['score'] for row in rows if row['note'] == 'replace it'] == ['0.9']


def test_invalid_decisions_are_refused_and_not_stored(client, defect_url, inspected_flight):
    image_url = defect_url.partition('/findings')[0]
    for url, body, expected_status in (
        (defect_url, {'state': 'maybe'}, 400),
        (defect_url, {'note': 5}, 400),
        (defect_url, {'label': ' '}, 400),
        (defect_url, {'box': 'x'}, 400),
        (defect_url, ['state'], 400),
        (defect_url, {'note': 'x' * 200_000}, 413),
        (image_url, {}, 400),
        (image_url, {'is_reviewed': 'no'}, 400),
        (f'{defect_url}x', {'state': 'accepted'}, 404),
        (f'{image_url}x', {'is_reviewed': True}, 404),
    ):
        assert client.patch(url, json=body).status_code == expected_status, body
    assert client.patch(defect_url, data='{"state": "accepted"}').status_code == 415
    assert not (inspected_flight / 'decisions.jsonl').exists()


def test_other_hosts_and_origins_are_refused(client, defect_url, inspected_flight):
    for headers, expected_status in (
        ({'Host': 'example.invalid'}, 400),
        ({'Host': 'localhost.example.invalid'}, 400),
        ({'Origin': 'http://example.invalid'}, 403),
        ({'Origin': 'http://localhost:1'}, 403),
        ({'Origin': 'null'}, 403),
        ({'Sec-Fetch-Site': 'cross-site'}, 403),
        ({'Sec-Fetch-Site': 'same-site', 'Sec-Fetch-Dest': 'iframe'}, 403),
    ):
        for response in (
            client.get('/token/', headers=headers),
            client.get('/token/overlays/a.jpg', headers=headers),
            client.patch(defect_url, json={'state': 'rejected'}, headers=headers),
        ):
            assert response.status_code == expected_status, headers
    assert not (inspected_flight / 'decisions.jsonl').exists()
    for headers in (
        {'Host': 'localhost:9000', 'Origin': 'http://localhost:9000'},
        {'Sec-Fetch-Site': 'cross-site', 'Sec-Fetch-Dest': 'document'},
    ):
        assert client.get('/token/', headers=headers).status_code == 200
    assert [client.get(url).status_code for url in ('/', '/other/')] == [403, 404]


def test_only_result_files_are_served(client, inspected_flight):
    source = inspected_flight.parent / 'in/a.jpg'
    shutil.copy(source, inspected_flight / 'overlays/private.jpg')
    (link := inspected_flight / 'overlays/b.jpg').unlink()
    link.symlink_to(source)
    expected = (inspected_flight / 'overlays/a.jpg').read_bytes()
    assert client.get('/token/overlays/a.jpg').data == expected
    for name in (
        'overlays/private.jpg',
        'overlays/b.jpg',
        '../in/a.jpg',
        'overlays/%2e%2e/%2e%2e/in/a.jpg',
        '.plinspect-state.json',
        'api/images/unknown/original',
    ):
        assert client.get(f'/token/{name}').status_code == 404, name


def test_original_is_upright_and_8_bit_for_every_format(tmp_path, inspect_images):
    (inputs := tmp_path / 'in').mkdir()
    expected = np.full((32, 64), 20, np.uint8)
    expected[:16, :16] = 255
    exif = Image.Exif()
    exif[Base.Orientation] = 6
    Image.fromarray(expected).save(inputs / 'plain.jpg', quality=95)
    for name in ('rotated.jpg', 'rotated.tif'):
        Image.fromarray(np.rot90(expected)).save(inputs / name, exif=exif)
    for name in ('deep.tif', 'deep.png'):
        Image.fromarray(expected * np.uint16(257)).save(inputs / name)
    client = create_client(inspect_images({}))
    for path in inputs.iterdir():
        actual = decode_image(get_original(client, path.name).data)[..., 0]
        assert actual == pytest.approx(expected.astype(int), abs=4), path.name
    assert get_original(client, 'plain.jpg').data == (inputs / 'plain.jpg').read_bytes()


def test_original_is_refused_once_its_path_holds_other_pixels(client, inspected_flight):
    inputs = inspected_flight.parent / 'in'
    shutil.copy(inputs / 'b.jpg', inputs / 'a.jpg')
    (inputs / 'b.jpg').write_text('private')
    (inputs / 'c.jpg').unlink()
    with (inputs / 'd.jpg').open('ab') as file:
        file.write(b'metadata')
    responses = [get_original(client, f'{name}.jpg') for name in 'abcd']
    assert [response.status_code for response in responses] == [404, 404, 404, 200]
    assert responses[0].text == '../in/a.jpg: it is not the image that was inspected'


def test_moved_directory_serves_its_originals(inspected_flight, tmp_path):
    (tmp_path / 'archive').mkdir()
    client = create_client(inspected_flight.rename(tmp_path / 'archive/out'))
    assert get_original(client, 'a.jpg').data == (tmp_path / 'in/a.jpg').read_bytes()


def test_version_1_directory_serves_its_images_and_video_frames(tmp_path):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    client = create_client(tmp_path / 'out')
    for name, image in get_images(client).items():
        actual = decode_image(get_original(client, name).data)
        assert actual.shape[:2] == (image['height'], image['width'])
    assert len(get_images(client)) == 3
    assert client.get('/token/findings.csv').status_code == 200
    assert not list(tmp_path.glob('out/*-new*'))
    cv2.imwrite(tmp_path / 'in/wires.jpg', np.zeros((240, 320), np.uint8))
    assert get_original(client, 'wires.jpg').status_code == 404
