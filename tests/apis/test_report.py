import base64
import re

import cv2
import numpy as np
import pytest

import plinspect_mm
from plinspect_mm.cli import main
from plinspect_mm.inference import FindingsIndex


@pytest.fixture
def decide(inspected_flight):
    """Return a function that decides about a finding, given by its image's name and its index."""
    index = FindingsIndex(inspected_flight)
    images = {image.record['image']: image for image in index.images.values()}

    def decide_finding(name, finding_index, **changes):
        index.decide_finding(images[name].id, images[name].findings[finding_index].id, **changes)

    return decide_finding


def test_report_applies_decisions_to_the_directory(inspected_flight, decide):
    decide('d.jpg', 1, state='accepted', note='cracked shed')
    summary = plinspect_mm.report(inspected_flight)
    assert (summary.accepted_count, summary.unreviewed_count) == (1, 1)
    assert summary.path == inspected_flight / 'report.html'
    for name in ('report.html', 'findings.csv', 'findings.geojson'):
        assert 'cracked shed' in (inspected_flight / name).read_text('utf-8')


def test_single_file_has_only_accepted_defects_and_no_reference(inspected_flight, decide, tmp_path):
    decide('d.jpg', 0, state='accepted')
    decide('d.jpg', 1, state='accepted', note='<script>x</script> 鸟巢')
    decide('a.jpg', 0, label='broken')
    plinspect_mm.report(inspected_flight, single_file=(path := tmp_path / 'new/defects.html'))
    page = path.read_text('utf-8')
    assert re.findall(r'<h3>(.*?)</h3>.*?<dd>(.*?)</dd>', page, re.DOTALL) == [
        ('1. broken', 'a.jpg'),
        ('2. broken', 'd.jpg'),
    ]
    for expected in (
        '&lt;script&gt;x&lt;/script&gt; 鸟巢',
        '0.99 as insulator',
        '47.008333, 8.000000',
        '1 possible defect without a review decision',
        'No insulator was seen in 1 image',
        '1 file could not be read',
        'insulator 0.3, broken 0.4, damper 0.3',
    ):
        assert expected in page
    assert '<script' not in page and str(tmp_path) not in page
    urls = re.findall(r'(?:src|href)="(.*?)"', page)
    assert len(urls) == 4
    jpeg = base64.b64decode(urls[2].removeprefix('data:image/jpeg;base64,'))
    crop = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert crop[96, 96].tolist() == pytest.approx([60, 120, 120], abs=4)
    # The map is 260 pixels high with a padding of 45, and north is up.
    assert re.findall(r'translate\((.*?)\)', page) == ['350.0 215.0', '350.0 45.0']


def test_defects_at_one_position_share_a_map_marker(inspected_flight, decide, tmp_path):
    decide('d.jpg', 1, state='accepted')
    decide('d.jpg', 2, state='accepted')
    plinspect_mm.report(inspected_flight, single_file=(path := tmp_path / 'defects.html'))
    labels = re.findall(r'<text.*>(.*)</text>', path.read_text('utf-8'))
    assert labels == ['1–2', '1 km', 'N ↑']


def test_single_file_lists_a_defect_whose_images_are_gone(inspected_flight, decide, capsys):
    decide('d.jpg', 1, state='accepted')
    path = inspected_flight.parent / 'defects.html'
    arguments = ['report', str(inspected_flight), '--single-file', str(path)]
    (inspected_flight.parent / 'in/d.jpg').unlink()
    assert main(arguments) == 0
    assert 'Its overlay is shown instead' in capsys.readouterr().err
    assert '<img' in path.read_text('utf-8')
    (inspected_flight / 'overlays/d.jpg').unlink()
    assert main(arguments) == 1
    assert '1. broken' in path.read_text('utf-8')


def test_single_file_does_not_replace_other_files(inspected_flight):
    for name in ('results.jsonl', 'report.html', '../in/a.jpg'):
        expected = (path := inspected_flight / name).read_bytes()
        assert main(['report', str(inspected_flight), '--single-file', str(path)]) == 2
        assert path.read_bytes() == expected
