import os
import subprocess
import sys

import torch

import plinspect_mm
from plinspect_mm.cli import main
from plinspect_mm.paths import PACKAGE_DIR


def test_doctor_reports_a_working_installation(capsys):
    assert main(['doctor']) == 0
    report = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert report['torch'] == torch.__version__
    assert {'device', 'ops', 'mmdet'} < set(report)


def test_doctor_names_a_broken_library_and_its_remedy(tmp_path):
    (tmp_path / 'cv2.py').write_text('raise ImportError("libGL.so.1: cannot open shared object")')
    process = subprocess.run(
        [sys.executable, '-m', 'plinspect_mm', 'doctor'],
        env=os.environ | {'PYTHONPATH': f'{tmp_path}{os.pathsep}{PACKAGE_DIR.parent}'},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1
    assert 'cv2             BROKEN: ImportError: libGL' in process.stdout
    assert process.stdout.endswith('opencv-python-headless\n')


def test_doctor_reports_cpu_if_a_cuda_operation_fails(broken_cuda):
    report = plinspect_mm.doctor()
    assert report.checks['device'] == f'cpu (a CUDA operation failed: {broken_cuda})'
    assert not report.failed
