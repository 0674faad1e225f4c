import csv
import json
from dataclasses import replace

import cv2
import numpy as np
import onnx
import onnx.parser
import pytest

import plinspect_mm
from plinspect_mm.annotations import AnnotationIndex, Diagnostics
from plinspect_mm.deploy import METADATA_KEY, OnnxMetadata, ResizeRule
from plinspect_mm.geometry.cdgfa import FitSettings
from plinspect_mm.inference.job_runner import JobRunner
from plinspect_mm.inference.onnx_predictor import OnnxPredictor
from plinspect_mm.inference.reviewed_labels import read_labels
from plinspect_mm.structures import Detection

# Every bright pixel is wire.
WIRE_GRAPH = """
<ir_version: 10, opset_import: ["": 20]>
wires (uint8[H, W, 3] image, int64[2] size_wh) => (float[H, W] wire_scores)
<int64[1] axes = {2}, float scale = {255}> {
    pixels = Cast<to=1>(image)
    gray = ReduceMean<keepdims=0>(pixels, axes)
    wire_scores = Div(gray, scale)
}
"""
# Every image has the same two boxes.
BOX_GRAPH = """
<ir_version: 10, opset_import: ["": 20]>
boxes (uint8[H, W, 3] image, int64[2] size_wh) => (float[2, 4] boxes, float[2] scores, int64[2] labels) {
    boxes = Constant<value=float[2, 4] {10, 60, 40, 90, 50, 60, 80, 90}>()
    scores = Constant<value=float[2] {0.75, 0.5}>()
    labels = Constant<value=int64[2] {0, 0}>()
}
"""  # noqa: E501


@pytest.fixture(scope='session')
def write_onnx():
    """Return a function that saves a wire or box graph with the given metadata text."""

    def write_file(path, metadata_json):
        model = onnx.parser.parse_model(WIRE_GRAPH if 'cdgfa' in metadata_json else BOX_GRAPH)
        onnx.helper.set_model_props(model, {METADATA_KEY: metadata_json})
        onnx.save(model, path)
        return path

    return write_file


@pytest.fixture(scope='session')
def models(write_onnx, tmp_path_factory):
    """The paths of a wire model and a box model whose outputs are known."""
    directory = tmp_path_factory.mktemp('models')
    boxes = OnnxMetadata(
        classes=('bolt',), resize=ResizeRule(), tiler=None, canvas_wh=None, min_score=0.6
    )
    wires = replace(boxes, classes=('cable',), cdgfa=FitSettings())
    return [
        write_onnx(directory / 'wires.onnx', wires.to_json()),
        write_onnx(directory / 'boxes.onnx', boxes.to_json()),
    ]


@pytest.fixture(scope='session')
def write_wire():
    """Return a function that saves a 300×100 image with a white wire whose top is at `row`."""

    def write_file(path, row):
        image = np.zeros((100, 300), np.uint8)
        image[row : row + 4] = 255
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(path, image)
        return path

    return write_file


@pytest.fixture
def inputs(tmp_path, write_wire):
    """The directory `in`, with `a.png` and `b.png`, whose wires are at rows 10 and 30."""
    write_wire(tmp_path / 'in/a.png', 10)
    return write_wire(tmp_path / 'in/b.png', 30).parent


@pytest.fixture
def inspections(monkeypatch):
    """The file name and the kinds of each inspection."""
    calls, inspect_image = [], JobRunner._inspect_image

    def record_call(self, job, previous, kinds):
        calls.append((job.source.path.name, *kinds))
        return inspect_image(self, job, previous, kinds)

    monkeypatch.setattr(JobRunner, '_inspect_image', record_call)
    return calls


@pytest.fixture(scope='session')
def read_records():
    def read_file(directory):
        return list(map(json.loads, (directory / 'results.jsonl').read_bytes().splitlines()))

    return read_file


@pytest.fixture(scope='session')
def read_visible_files():
    def read_files(directory):
        paths = [path for path in directory.rglob('*') if path.is_file() and path.name[0] != '.']
        return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}

    return read_files


@pytest.fixture(scope='session')
def add_nest():
    """Return a function that adds a shape to a LabelMe file, as a user would."""

    def edit_file(path):
        document = json.loads(path.read_bytes())
        shape = dict(label='nest', shape_type='rectangle', points=[[1, 2], [19, 18]])
        path.write_text(json.dumps(document | {'shapes': [*document['shapes'], shape]}, indent=2))
        return path

    return edit_file


@pytest.fixture
def convert_labels(tmp_path):
    """Return a function that gives the classes that `convert` would read, by image stem."""

    def read_directory(directory):
        label_set = read_labels(AnnotationIndex(directory, tmp_path), None, Diagnostics())
        return {x.path.stem: {label.name for label in x.labels} for x in label_set.images}

    return read_directory


@pytest.fixture
def run_with_boxes(monkeypatch, models):
    """Return a function that runs a box model with the given (box, class name, score) outputs.

    `detections` is a list, or a function of the image. Different ones are different models.
    """

    def run_models(inputs, out, detections, **options):
        def predict_boxes(self, image, output_wh):
            rows = detections(image) if callable(detections) else detections
            return [Detection(*row) for row in rows]

        monkeypatch.setattr(OnnxPredictor, '_predict_boxes', predict_boxes)
        monkeypatch.setattr(OnnxPredictor, 'hash_model', lambda self: repr(detections))
        options = {'only': 'fittings', 'min_score': 0.3} | options
        checkpoint = models[1] if options['only'] == 'fittings' else models
        return plinspect_mm.run(inputs, out, checkpoint=checkpoint, **options)

    return run_models


@pytest.fixture(scope='session')
def read_rows():
    """Return a function that gives the named columns of each row of `findings.csv`."""

    def read_file(directory, *columns):
        with (directory / 'findings.csv').open(encoding='utf-8-sig', newline='') as file:
            return [tuple(row[name] for name in columns) for row in csv.DictReader(file)]

    return read_file
