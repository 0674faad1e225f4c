import json

import cv2
import numpy as np
import pytest
from PIL import Image

from plinspect_mm import convert


class Workspace:
    """An input directory to fill, and an output directory to convert it into."""

    def __init__(self, directory):
        self.root, self.out = directory / '数据', directory / "it's out"

    @staticmethod
    def generate_pixels(seed, size_wh=(200, 100)):
        coarse = np.random.default_rng(seed).integers(0, 256, (12, 12, 3), np.uint8)
        return cv2.resize(coarse, size_wh, interpolation=cv2.INTER_CUBIC)

    def write(self, name, content, **save_options):
        """Write an image, an array, bytes, text, or JSON."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            content = Image.fromarray(content)
        if isinstance(content, Image.Image):
            content.save(path, **save_options)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            text = content if isinstance(content, str) else json.dumps(content)
            path.write_text(text, 'utf-8-sig')
        return path

    def write_images(self, *names, **save_options):
        """Write 200×100 images that do not resemble one another."""
        for name in names:
            self.write(name, self.generate_pixels(list(name.encode())), **save_options)

    def write_labelme(self, stem, *shapes, **keys):
        """Write an image and a LabelMe file of (label, shape_type, points[, fields]) shapes."""
        if not (self.root / f'{stem}.jpg').exists():
            self.write_images(f'{stem}.jpg')
        entries = [
            dict(label=label, shape_type=shape_type, points=points) | dict(*fields)
            for label, shape_type, points, *fields in shapes
            or [('pole', 'rectangle', [[80, 10], [20, 50]])]
        ]
        self.write(f'{stem}.json', dict(shapes=entries, imagePath=r'..\D:\old\z.jpg') | keys)

    def convert(self, source='', **options):
        return convert(self.root / source, self.out, **options)

    def read_annotations(self, *splits):
        """Return the written COCO annotations by image name, each with its class `name`."""
        annotations = {}
        for split in splits or ('train', 'val'):
            coco = json.loads((self.out / f'annotations/{split}.json').read_bytes())
            names = {category['id']: category['name'] for category in coco['categories']}
            for image in coco['images']:
                with Image.open(self.out / 'images' / image['file_name']) as saved:
                    assert saved.size == (image['width'], image['height'])
                annotations[image['file_name']] = [
                    entry | {'name': names[entry['category_id']]}
                    for entry in coco['annotations']
                    if entry['image_id'] == image['id']
                ]
        return annotations

    def read_boxes(self, *splits):
        """Return the written (class name, bbox) pairs by image name."""
        return {
            image_name: [(entry['name'], entry['bbox']) for entry in entries]
            for image_name, entries in self.read_annotations(*splits).items()
        }


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)
