import json
import re
import socket
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from plinspect_mm.cli import main
from plinspect_mm.inference import FindingsIndex


def test_review_serves_until_interrupted_and_then_writes_the_reports(
    inspected_flight, monkeypatch, capsys
):
    image_id = next(iter(FindingsIndex(inspected_flight).images))
    urls = []

    def review_image_and_interrupt(url):
        urls.append(urlsplit(url))
        connection = HTTPConnection(urls[0].netloc)
        body, headers = json.dumps({'is_reviewed': True}), {'Content-Type': 'application/json'}
        connection.request('PATCH', f'{urls[0].path}api/images/{image_id}', body, headers)
        assert connection.getresponse().status == 200
        connection.close()
        raise KeyboardInterrupt

    monkeypatch.setattr('webbrowser.open', review_image_and_interrupt)
    assert main(['review', str(inspected_flight), '--open']) == 0
    (url,) = urls
    assert re.fullmatch(r'http://127\.0\.0\.1:\d+/[\w-]{22}/', url.geturl())
    assert url.geturl() in capsys.readouterr().out
    assert (inspected_flight / 'findings.csv').read_text('utf-8').count('accepted') == 1


def test_review_exits_2_for_a_used_port(inspected_flight, capsys):
    with socket.create_server(('127.0.0.1', 0)) as listener:
        port = str(listener.getsockname()[1])
        assert main(['review', str(inspected_flight), '--port', port]) == 2
    assert f'--port {port} is not available' in capsys.readouterr().err


@pytest.mark.parametrize('command', ['review', 'report'])
def test_directory_without_results_is_a_usage_error(command, tmp_path, capsys):
    assert main([command, str(tmp_path)]) == 2
    assert 'has no results.jsonl' in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
