import copy
import functools
import gc
import json
import os
import sys

import cv2
import numpy as np
import pytest
from hypothesis import settings

from plinspect_mm.synthetic.demo_scene import render_scene

os.environ.setdefault('OMP_NUM_THREADS', '1')  # each core has a test worker of its own
os.environ['PLINSPECT_FITTINGS'] = 'insulators'  # the dataset in `data_root`
settings.register_profile('seeded', derandomize=True, deadline=None, database=None)
settings.load_profile('seeded')


def pytest_collection_finish():
    if utils := sys.modules.get('mmengine.config.utils'):
        utils.load = functools.cache(utils.load)  # each `mmdet::` base reads 100 YAML files
    gc.freeze()  # each dataset triggers a collection, which would traverse all imported modules


@pytest.fixture(scope='session')
def scene():
    """A rendered 1920×1080 image, and the mask of its five wires."""
    return render_scene()


@pytest.fixture(scope='session')
def insulator_photo(scene):
    """An image of an insulator string, in the box (580, 140, 700, 580), in front of wires."""
    image = scene[0][200:920, 300:1580].copy()
    for y in range(550, 140, -42):
        cv2.ellipse(image, (640, y + 8), (20, 22), 0, 0, 360, (190, 185, 180), -1, cv2.LINE_AA)
        for step in range(10):  # lit from above
            axes, color = (60 - 3 * step, 17 - step), (25 + 4 * step, 35 + 5 * step, 80 + 9 * step)
            cv2.ellipse(image, (640, y - step), axes, 0, 0, 360, color, -1, cv2.LINE_AA)
    return cv2.GaussianBlur(image, (0, 0), 0.7)


@pytest.fixture(scope='session')
def data_root(tmp_path_factory):
    """A miniature of the data directories that the shipped configs read."""
    root = tmp_path_factory.mktemp('data')
    rng = np.random.default_rng(0)

    def write_image(path, polygons):
        image = rng.integers(40, 110, (160, 240, 3), np.uint8)
        cv2.fillPoly(image, [np.array(polygon) for polygon in polygons], (230, 230, 230))
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(path, image)

    for split in ('train', 'val'):
        for index, top in enumerate((20, 50)):
            wire = [[0, top], [239, top + 80], [239, top + 88], [0, top + 8]]
            path = root / 'ttpla' / split / f'{index}.jpg'
            write_image(path, [wire])
            shapes = [{'label': 'cable', 'points': wire, 'shape_type': 'polygon'}]
            path.with_suffix('.json').write_text(json.dumps({'shapes': shapes}))
    for site in ('boruszyn', 'garfield', 'kit_ais', 'seneca', 'udacity'):
        write_image(root / 'no-wires' / site / '0.jpg', [])

    # The ids are not in the order of the config's classes, and the last image has no object.
    classes = {7: 'broken', 3: 'pollution-flashover', 5: 'insulator'}
    boxes = [(0, 5, [30, 20, 90, 120]), (0, 7, [170, 40, 24, 16]), (1, 3, [60, 100, 20, 20])]
    for image_id in range(3):
        corners = [
            [[x, y], [x + w, y], [x + w, y + h], [x, y + h]]
            for index, _, (x, y, w, h) in boxes
            if index == image_id
        ]
        write_image(root / 'insulators/images' / f'{image_id}.jpg', corners)
    coco = dict(
        categories=[dict(id=id_, name=name) for id_, name in classes.items()],
        images=[dict(id=n, file_name=f'{n}.jpg', width=240, height=160) for n in range(3)],
        annotations=[dict(image_id=n, category_id=id_, bbox=box) for n, id_, box in boxes],
    )
    for split in ('train', 'val'):
        (root / 'insulators' / f'{split}.json').write_text(json.dumps(coco))
    return root


@pytest.fixture
def fast_runner_startup(monkeypatch):
    """Skip the environment log and the formatting of dumped configs, which take seconds."""
    import plinspect_mm.plugin  # noqa: F401

    monkeypatch.setattr('mmengine.runner.Runner._log_env', lambda *_: None)
    monkeypatch.setattr('mmengine.config.config.FormatCode', lambda text, **_: (text, False))


@pytest.fixture
def load_config(data_root, monkeypatch, fast_runner_startup):
    """Return a function that loads a config file or source, on the miniature data."""
    from mmengine import Config, init_default_scope

    monkeypatch.setenv('PLINSPECT_DATA', str(data_root))
    init_default_scope('mmdet')
    return lambda source: (
        Config.fromstring(source, '.py') if isinstance(source, str) else Config.fromfile(source)
    )


UPSTREAM_CONFIGS = {
    'Faster R-CNN': 'faster_rcnn/faster-rcnn_r50_fpn_1x_coco',
    'RetinaNet': 'retinanet/retinanet_r50_fpn_1x_coco',
    'FCOS': 'fcos/fcos_r50-caffe_fpn_gn-head_1x_coco',
    'YOLOX': 'yolox/yolox_s_8xb8-300e_coco',
    'RTMDet': 'rtmdet/rtmdet_l_8xb32-300e_coco',
    'DETR': 'detr/detr_r50_8xb2-150e_coco',
    'Conditional DETR': 'conditional_detr/conditional-detr_r50_8xb2-50e_coco',
    'DAB-DETR': 'dab_detr/dab-detr_r50_8xb2-50e_coco',
    'Deformable DETR': 'deformable_detr/deformable-detr_r50_16xb2-50e_coco',
    'DINO': 'dino/dino-4scale_r50_8xb2-12e_coco',
}


@functools.cache
def load_small_upstream_config(family):
    from mmengine import Config

    cfg = Config.fromstring(f"_base_ = 'mmdet::{UPSTREAM_CONFIGS[family]}.py'", '.py')
    model, width = cfg.model, 256 if 'encoder' in cfg.model else 32
    model.data_preprocessor.pop('batch_augments', None)
    model.backbone.pop('init_cfg', None)
    if model.backbone.type == 'ResNet':
        model.backbone.update(depth=18, base_channels=4)
        model.neck.in_channels = [channels // 64 for channels in model.neck.in_channels]
    else:
        model.backbone.update(deepen_factor=0.1, widen_factor=0.125)
        model.neck.update(in_channels=[32, 64, 128], num_csp_blocks=1)
    model.neck.out_channels = width

    if 'encoder' in model:
        model.num_queries = model.test_cfg.max_per_img = 20
        model.encoder.num_layers, model.decoder.num_layers = 2, 1
        for part in (model.encoder, model.decoder):
            part.layer_cfg.ffn_cfg.feedforward_channels = 256
        model.bbox_head.num_classes = 3
    elif 'roi_head' in model:
        model.rpn_head.update(in_channels=width, feat_channels=width)
        model.roi_head.bbox_roi_extractor.out_channels = width
        model.roi_head.bbox_head.update(in_channels=width, fc_out_channels=width, num_classes=3)
        model.train_cfg.rcnn.sampler.num = model.test_cfg.rpn.max_per_img = 8
    else:
        model.bbox_head.update(
            in_channels=width, feat_channels=width, stacked_convs=1, num_classes=3
        )
        model.test_cfg.score_thr = 0
        if family == 'FCOS':
            model.bbox_head.norm_cfg = dict(type='GN', num_groups=4)
    return Config(dict(default_scope='mmdet', model=model, test_dataloader=cfg.test_dataloader))


@pytest.fixture
def small_upstream_config(load_config):
    """Return a function that gives a family's upstream config, with few layers and 3 classes."""
    return lambda family: copy.deepcopy(load_small_upstream_config(family))


@pytest.fixture
def box_batch():
    """Return a function that makes a batch of noise images, each with the same boxes."""
    import torch
    from mmdet.structures import DetDataSample
    from mmengine.structures import InstanceData

    def make_batch(sizes_hw, boxes_xyxy=()):
        generator = torch.Generator().manual_seed(0)
        batch = dict(inputs=[], data_samples=[])
        for size in sizes_hw:
            sample = DetDataSample(
                metainfo=dict(img_shape=size, ori_shape=size, scale_factor=(1.0, 1.0))
            )
            boxes = torch.tensor(boxes_xyxy, dtype=torch.float32).view(-1, 4)
            sample.gt_instances = InstanceData(bboxes=boxes, labels=torch.arange(len(boxes)))
            batch['data_samples'].append(sample)
            batch['inputs'].append(torch.randint(256, (3, *size), generator=generator).byte())
        return batch

    return make_batch


@pytest.fixture
def broken_cuda(monkeypatch):
    """Make torch detect a GPU on which allocation fails. Returns the error message."""
    import torch

    import plinspect_mm.plugin  # noqa: F401  MMEngine detects the device on import

    message, make_ones = 'CUDA error: no kernel image is available', torch.ones

    def fail_on_cuda(*args, **kwargs):
        if str(kwargs.get('device')).startswith('cuda'):
            raise RuntimeError(f'{message}\nCompile with TORCH_USE_CUDA_DSA')
        return make_ones(*args, **kwargs)

    monkeypatch.setattr(torch.cuda, 'is_available', lambda: True)
    monkeypatch.setattr(torch, 'ones', fail_on_cuda)
    return message


def pytest_runtest_setup(item):
    if item.get_closest_marker('gpu'):
        import torch

        if not torch.cuda.is_available():
            pytest.skip('needs CUDA')


@pytest.fixture
def inspect_images(tmp_path):
    """Return a function that writes `tmp_path/out` for `tmp_path/in`, as a fittings model would.

    It takes the (label, score, box) detections by file name, and returns the output directory.
    """
    from plinspect_mm.inference import ResultStore
    from plinspect_mm.inference.batch import process_sources
    from plinspect_mm.inference.job_runner import ImageProcessor
    from plinspect_mm.inference.sources import find_sources
    from plinspect_mm.structures.prediction import Detection, Prediction
    from plinspect_mm.utils.file_search import IMAGE_SUFFIXES
    from plinspect_mm.utils.image_io import read_image

    classes = ['insulator', 'broken', 'damper']
    model = dict(name='a.onnx', min_score={'broken': 0.4}, classes=classes)

    def write_results(detections):
        def predict(path, _kinds):
            items = detections.get(path.name, ())
            fittings = [Detection(box, label, score) for label, score, box in items]
            return Prediction(fittings=fittings), read_image(path)

        store = ResultStore(tmp_path / 'out')
        sources, _ = find_sources(tmp_path / 'in', IMAGE_SUFFIXES, store.path)
        models = {'fittings': model | {'defect_classes': ['broken']}}
        processor = ImageProcessor(predict, {'fittings': repr(detections)}, models)
        process_sources(sources, store, processor)
        return store.path

    return write_results


@pytest.fixture
def inspected_flight(tmp_path, inspect_images):
    """The output directory of four 400×300 images at two towers, and of an empty file.

    At the first tower, `a.jpg` has an insulator and `b.jpg` has nothing. At the second, 1/120° to
    the north, `c.jpg` has an insulator and `d.jpg` has one with two defects.
    """
    from PIL import Image
    from PIL.ExifTags import GPS, IFD

    (tmp_path / 'in').mkdir()
    (tmp_path / 'in/empty.jpg').touch()
    for index, name in enumerate('abcd'):
        exif = Image.Exif()
        exif[IFD.GPSInfo] = {
            GPS.GPSLatitude: (47, 0, 30 * (index // 2)),
            GPS.GPSLatitudeRef: 'N',
            GPS.GPSLongitude: (8, 0, 0),
            GPS.GPSLongitudeRef: 'E',
        }
        image = Image.new('RGB', (400, 300), (40 * index, 120, 60))
        image.save(tmp_path / f'in/{name}.jpg', exif=exif)
    box = (40, 40, 360, 260)
    defects = [('broken', 0.9, (100, 100, 140, 140)), ('broken', 0.7, (240, 160, 280, 200))]
    return inspect_images(
        {
            'a.jpg': [('insulator', 0.99, box)],
            'c.jpg': [('insulator', 0.31, box)],
            'd.jpg': [('insulator', 0.95, box), *defects],
        }
    )
