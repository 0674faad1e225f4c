"""Killed runs, full disks and several processes. `run` and `fit` share this code."""

import errno
import os
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

import plinspect_mm
from plinspect_mm.cli import main
from plinspect_mm.inference.atomic_directory import AtomicDirectory, FileChange
from plinspect_mm.inference.json_lines_log import encode_entry
from plinspect_mm.inference.record_log import RecordLog

KILL_AT_EACH_STEP = """
import itertools, os, signal, sys
from plinspect_mm import fit

for step in itertools.count():
    if not os.fork():
        countdown = itertools.count(step, -1)
        def kill_at_step(event, args):
            if event in ('open', 'os.rename', 'os.remove') and 'killed-' in str(args[0]):
                is_read = event == 'open' and args[1] == 'r'
                if not is_read and not str(args[0]).endswith('-lock') and not next(countdown):
                    os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(kill_at_step)
        fit('in', f'killed-{step}')
        os._exit(0)
    if not os.WIFSIGNALED(os.wait()[1]):
        break
"""


@pytest.mark.skipif(not hasattr(os, 'fork'), reason='requires fork')
def test_run_killed_before_any_write_is_completed_by_the_next(inputs, tmp_path, read_visible_files):
    plinspect_mm.fit(inputs, tmp_path / 'expected')
    expected = read_visible_files(tmp_path / 'expected')
    subprocess.run([sys.executable, '-c', KILL_AT_EACH_STEP], cwd=tmp_path, check=True)
    directories = list(tmp_path.glob('killed-*'))
    assert len(directories) > 30
    for out in directories:
        for name, content in read_visible_files(out).items():
            assert '/' not in name or content == expected[name]
        plinspect_mm.fit(inputs, out)
        assert read_visible_files(out) == expected


def test_full_disk_at_any_write_is_reported_and_loses_nothing(
    inputs, tmp_path, capsys, read_visible_files
):
    plinspect_mm.fit(inputs, tmp_path / 'expected')
    expected, write_bytes = read_visible_files(tmp_path / 'expected'), Path.write_bytes
    for step in count():
        write_counter = count()

        def write_until_full(path, content, step=step, write_counter=write_counter):
            if next(write_counter) < step:
                return write_bytes(path, content)
            write_bytes(path, content[:5])
            raise OSError(errno.ENOSPC, 'No space left on device')

        arguments = ['fit', str(inputs), '--out', str(out := tmp_path / f'full-{step}')]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Path, 'write_bytes', write_until_full)
            if main(arguments) == 0:
                break
        assert 'No space left' in capsys.readouterr().err.splitlines()[-1]
        assert all(len(content) != 5 for content in read_visible_files(out).values())
        assert main(arguments) == 0
        assert read_visible_files(out) == expected
    assert step > 10


def test_recovery_keeps_a_file_that_was_edited_after_the_kill(tmp_path):
    directory = AtomicDirectory(tmp_path)
    for name in 'ab':
        directory.write_file(name, b'old')
    directory.begin_transaction([FileChange(n, b'new', directory.hash_existing(n)) for n in 'ab'])
    (tmp_path / 'a').write_bytes(b'edited')
    with AtomicDirectory(tmp_path).complete_transaction():
        assert [(tmp_path / name).read_bytes() for name in 'ab'] == [b'edited', b'new']


def test_partial_last_line_is_overwritten(inputs, tmp_path, read_records):
    plinspect_mm.fit(inputs / 'a.png', out := tmp_path / 'out')
    with (out / 'results.jsonl').open('a') as file:
        file.write('{"version": 2, "lines": [{"width": 4}')
    plinspect_mm.fit(inputs / 'b.png', out)
    assert [record['image'] for record in read_records(out)] == ['a.png', 'b.png']


WORKER = """
import os, sys, time
import plinspect_mm
from plinspect_mm.inference.job_runner import JobRunner

inspect_image = JobRunner._inspect_image
def wait_for_both_workers(self, job, *arguments):
    with open(f'inspected-by-{sys.argv[1]}', 'a') as log:
        print(job.source.name, file=log)
    while not all(os.path.exists(f'inspected-by-{rank}') for rank in '01'):
        time.sleep(0.05)
    return inspect_image(self, job, *arguments)
JobRunner._inspect_image = wait_for_both_workers
assert len(plinspect_mm.fit('in', 'shared').records) == 10
"""


def test_processes_share_the_images_and_give_the_result_of_one(
    inputs, tmp_path, write_wire, read_visible_files
):
    for row in range(40, 47):
        write_wire(inputs / f'{row}.png', row)
    expected_names = sorted(path.name for path in inputs.iterdir())
    write_wire(inputs / 'copy.png', 40)
    with (
        subprocess.Popen([sys.executable, '-c', WORKER, '0'], cwd=tmp_path) as first,
        subprocess.Popen([sys.executable, '-c', WORKER, '1'], cwd=tmp_path) as second,
    ):
        try:
            assert (first.wait(100), second.wait(100)) == (0, 0)
        finally:
            first.kill()
            second.kill()
    names = [(tmp_path / f'inspected-by-{rank}').read_text().split() for rank in '01']
    assert sorted(names[0] + names[1]) == expected_names
    plinspect_mm.fit(inputs, tmp_path / 'expected')
    assert read_visible_files(tmp_path / 'shared') == read_visible_files(tmp_path / 'expected')


def test_reader_detects_a_compaction_that_keeps_its_last_line_in_place(tmp_path):
    reader, directory = RecordLog(tmp_path), AtomicDirectory(tmp_path)
    for ids in ('adc', 'abcd'):
        lines = (encode_entry({'version': 2, 'id': name, 'source': name}) for name in ids)
        directory.write_file('results.jsonl', b''.join(lines))
        reader.read_appended()
        assert set(reader.records) == set(ids)
