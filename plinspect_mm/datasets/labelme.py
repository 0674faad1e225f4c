"""A dataset of images with LabelMe files beside them, as TTPLA is published."""

from pathlib import Path
from typing import Any

from mmdet.datasets import BaseDetDataset
from mmdet.registry import DATASETS

from plinspect_mm.annotations import AnnotatedImage, AnnotationError, Diagnostics
from plinspect_mm.annotations.classes import drop_false_negatives
from plinspect_mm.annotations.coco_writer import encode_polygons
from plinspect_mm.annotations.formats.labelme import parse_image_size, parse_shapes
from plinspect_mm.annotations.parsing import read_json
from plinspect_mm.annotations.validation import validate_image
from plinspect_mm.structures.class_names import normalize_class_name
from plinspect_mm.utils.file_search import find_images
from plinspect_mm.utils.image_io import add_path_to_errors


@DATASETS.register_module()
class LabelMePolygonDataset(BaseDetDataset):
    """Every image under `data_prefix.img` that has a LabelMe file with the same stem.

    It reads and validates the files as `convert` does. Shapes of classes outside
    `metainfo.classes` are background. A rectangle of those classes is an error: it has no mask.
    """

    METAINFO = {'classes': ('cable',), 'palette': [(255, 40, 40)]}  # noqa: RUF012

    def load_data_list(self) -> list[dict[str, Any]]:
        directory = Path(self.data_prefix['img'])
        paths = [path for path in find_images(directory) if path.with_suffix('.json').exists()]
        if not paths:
            raise FileNotFoundError(f'No images with LabelMe files beside them in {directory}')
        class_indices = {
            normalize_class_name(name): index for index, name in enumerate(self.metainfo['classes'])
        }
        diagnostics = Diagnostics()
        images = [_read_image(path, class_indices, diagnostics) for path in paths]
        names = {label.name for image in images for label in image.labels}
        images = drop_false_negatives(images, names, diagnostics)
        diagnostics.raise_or_warn()
        return [_to_data_info(index, image, class_indices) for index, image in enumerate(images)]


def _read_image(
    path: Path, class_indices: dict[str, int], diagnostics: Diagnostics
) -> AnnotatedImage:
    annotation_path = path.with_suffix('.json')
    try:
        document = read_json(annotation_path)
        labels, _ = parse_shapes(document, str(annotation_path), diagnostics, class_indices)
        size_wh = parse_image_size(document)
        if box := next((label for label in labels if label.kind == 'box'), None):
            raise AnnotationError(f'a {box.name!r} is a rectangle, which has no mask')
    except AnnotationError as error:
        raise AnnotationError(f'{annotation_path}: {error}') from error
    image = AnnotatedImage(path, str(path), tuple(labels), size_wh, None, annotation_path.name)
    with add_path_to_errors(path):
        return validate_image(image, diagnostics)


def _to_data_info(
    index: int, image: AnnotatedImage, class_indices: dict[str, int]
) -> dict[str, Any]:
    assert image.size_wh
    instances = [
        {
            'bbox': list(label.shape.bounds),
            'bbox_label': class_indices[normalize_class_name(label.name)],
            'mask': encode_polygons(label.shape),
            'ignore_flag': 0,
        }
        for label in image.labels
    ]
    width, height = image.size_wh
    return dict(
        img_id=index, img_path=str(image.path), width=width, height=height, instances=instances
    )
