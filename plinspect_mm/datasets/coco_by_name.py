"""A COCO dataset whose labels follow the config's class names, not the file's category order."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from mmdet.datasets import CocoDataset
from mmdet.datasets.transforms import LoadAnnotations
from mmdet.registry import DATASETS
from mmengine.fileio import get_local_path

from plinspect_mm.annotations import AnnotationError, Diagnostics
from plinspect_mm.annotations.coco_by_name import (
    align_with_images,
    group_by_image,
    read_coco_by_name,
)
from plinspect_mm.annotations.coco_writer import encode_polygons
from plinspect_mm.annotations.formats.coco import decode_segmentation


@DATASETS.register_module()
class CocoByNameDataset(CocoDataset):
    """`CocoDataset` in which label `i` is the category named `metainfo['classes'][i]`.

    It reads the file as `convert` does, so brush masks with `iscrowd=1` are objects, and
    annotations follow the image's EXIF orientation.
    """

    def load_data_list(self) -> list[dict[str, Any]]:
        with get_local_path(self.ann_file, backend_args=self.backend_args) as path:
            coco = read_coco_by_name(Path(path), self.metainfo['classes'])
        if not coco['images']:
            raise AnnotationError(f'{self.ann_file} lists no images')
        image_directory = Path(self.data_prefix['img'])
        image_paths = {x['id']: image_directory / x['file_name'] for x in coco['images']}
        coco = align_with_images(coco, Path(self.ann_file), image_paths)

        # `CocoDataset.parse_data_info` and `filter_data` read these three attributes.
        self.cat_ids = [category['id'] for category in coco['categories']]
        self.cat2label = {category_id: category_id for category_id in self.cat_ids}
        self.cat_img_map = defaultdict(list)
        for entry in coco['annotations']:
            self.cat_img_map[entry['category_id']].append(entry['image_id'])

        diagnostics, entries_by_image = Diagnostics(), group_by_image(coco)
        data_list = [
            self._parse_image(image, entries_by_image[image['id']], diagnostics)
            for image in coco['images']
        ]
        diagnostics.raise_or_warn()
        return data_list

    def _parse_image(
        self, image: dict[str, Any], entries: list[dict[str, Any]], diagnostics: Diagnostics
    ) -> dict[str, Any]:
        entries = list(map(_to_upstream_entry, entries))
        info = self.parse_data_info(
            {'raw_img_info': image | {'img_id': image['id']}, 'raw_ann_info': entries}
        )
        if skipped_count := len(entries) - len(info['instances']):
            message = f'skipped {skipped_count} box(es) without area inside {image["file_name"]}'
            diagnostics.add_notice(self.ann_file, message)
        loader = next((x for x in self.pipeline.transforms if isinstance(x, LoadAnnotations)), None)
        if loader is None or loader.with_mask:
            for instance in info['instances']:
                with diagnostics.skip_on_error(self.ann_file, image['file_name']):
                    _prepare_mask(instance, loader)
        return info


def _to_upstream_entry(entry: dict[str, Any]) -> dict[str, Any]:
    """Keep `parse_data_info` from dropping an ignored region, or a wire under one pixel wide."""
    left, top, width, height = entry['bbox']
    if min(width, height) > 0:
        width, height = max(width, 1), max(height, 1)
    return entry | {'bbox': [left, top, width, height], 'ignore': 0}


def _prepare_mask(instance: dict[str, Any], loader: LoadAnnotations | None) -> None:
    """Trace an RLE into polygons, unless `loader` decodes it. Other consumers cannot use it."""
    if loader and 'mask' not in instance:
        raise AnnotationError('the pipeline loads masks, but an annotation has no segmentation')
    if isinstance(instance.get('mask'), dict) and not (loader and loader.poly2mask):
        instance['mask'] = encode_polygons(decode_segmentation(instance['mask']))
