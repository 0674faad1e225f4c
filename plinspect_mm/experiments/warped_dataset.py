"""A perspective-warped copy of a COCO test set, to measure the effect of MVGT."""

from pathlib import Path

from mmengine import Config
from mmengine.dist import barrier, is_main_process

from plinspect_mm.annotations.coco_by_name import read_coco_by_name
from plinspect_mm.engine import merge_config
from plinspect_mm.experiments.settings_record import write_json
from plinspect_mm.geometry.perspective import compute_keystone_homography, warp_box, warp_image
from plinspect_mm.utils.image_io import add_path_to_errors, read_image, write_image

_SHRINK_FRACTION = 0.4


def make_warped_test_config(cfg: Config, directory: Path) -> Config:
    """Write the copy to `directory`, unless it exists, and return a config that tests on it."""
    annotation_path = directory.resolve() / 'labels.json'
    if is_main_process() and not annotation_path.exists():
        _write_warped_dataset(cfg.test_dataloader.dataset, annotation_path)
    barrier()
    return merge_config(
        cfg,
        {
            'test_dataloader.dataset.data_root': str(annotation_path.parent),
            'test_dataloader.dataset.ann_file': annotation_path.name,
            'test_dataloader.dataset.data_prefix.img': '',
            'test_evaluator.ann_file': str(annotation_path),
        },
    )


def _write_warped_dataset(dataset_cfg: Config, annotation_path: Path) -> None:
    root = Path(dataset_cfg.get('data_root') or '')
    coco = read_coco_by_name(root / dataset_cfg.ann_file, dataset_cfg.metainfo.classes)
    annotation_path.parent.mkdir(parents=True, exist_ok=True)
    homographies = {}
    for index, entry in enumerate(coco['images']):
        with add_path_to_errors(path := root / dataset_cfg.data_prefix.img / entry['file_name']):
            image = read_image(path)
        size_wh = image.shape[1], image.shape[0]
        homography = compute_keystone_homography(size_wh, index % 4, _SHRINK_FRACTION)
        homographies[entry['id']] = homography
        entry['file_name'] = f'{index}.png'
        write_image(annotation_path.with_name(entry['file_name']), warp_image(image, homography))
    for annotation in coco['annotations']:
        annotation['bbox'] = warp_box(annotation['bbox'], homographies[annotation['image_id']])
        annotation['area'] = annotation['bbox'][2] * annotation['bbox'][3]
        annotation.pop('segmentation', None)
    write_json(annotation_path, coco)  # last, since it marks the copy as complete
