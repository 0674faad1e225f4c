import plinspect_mm.plugin  # noqa: F401

# isort: split
import cv2
import numpy as np
import pytest
import torch

from plinspect_mm.datasets import line_examples
from plinspect_mm.datasets.line_examples import LineExamples
from plinspect_mm.datasets.wire_image import WireImage
from plinspect_mm.models import LineStripHead


@pytest.fixture
def images(tmp_path):
    """One gray image at half the working scale, with a white wire and a black false line."""
    pixels = np.full((540, 960, 3), 128, np.uint8)
    pixels[98:102], pixels[398:402] = 255, 10
    cv2.imwrite(tmp_path / 'a.png', pixels)
    return [WireImage.load(tmp_path / 'a.png')]


@pytest.fixture
def examples():
    scores, gt_mask = np.zeros((1080, 1920), np.float32), np.zeros((1080, 1920), np.uint8)
    scores[196:204], gt_mask[199:205] = 0.9, 1
    scores[796:804] = 0.3
    examples = LineExamples(1)
    examples.update(0, scores, gt_mask)
    return examples


def test_lines_are_labelled_at_each_threshold_and_replaced(examples):
    assert examples.labels[0, :4].tolist() == [1, 1, 0, -1]
    examples.update(0, np.zeros((9, 9), np.float32), np.zeros((9, 9), np.uint8))
    assert (examples.labels == -1).all()


def test_strips_show_the_line_of_their_label(examples, images, monkeypatch):
    monkeypatch.setattr(line_examples, '_RENDERING_PROBABILITY', 0)
    lines = examples.sample(images, 20, np.random.default_rng(0))
    columns = lines.strips[:, :, 48].float().mean(2)
    assert (columns[:, 48] > columns[:, 2]).long().tolist() == lines.labels.tolist()
    assert 0 < lines.labels.sum() < 20


def test_rendered_strips_are_wires(examples, images, monkeypatch):
    monkeypatch.setattr(line_examples, '_RENDERING_PROBABILITY', 1)
    images[0].pixels[:] = 0
    lines = examples.sample(images, 20, np.random.default_rng(0))
    assert lines.labels.tolist() == [1] * 20
    assert lines.strips[:, 47:49, 20:-20].float().mean((1, 2, 3)).min() > 3


def test_head_gets_a_zero_gradient_until_a_line_is_known(images):
    lines, head = LineExamples(1).sample(images, 2, np.random.default_rng(0)), LineStripHead()
    head.loss(lines.strips, lines.labels).backward()
    assert all(parameter.grad.eq(0).all() for parameter in head.parameters())


def test_head_learns_the_labels(examples, images):
    torch.manual_seed(0)
    lines, head = examples.sample(images, 8, np.random.default_rng(0)), LineStripHead()
    optimizer = torch.optim.Adam(head.parameters(), 3e-3)
    for _ in range(25):
        optimizer.zero_grad()
        head.loss(lines.strips, lines.labels).backward()
        optimizer.step()
    assert head.eval().predict(lines.strips.numpy()).round().tolist() == lines.labels.tolist()
    assert 0 < lines.labels.sum() < 8
