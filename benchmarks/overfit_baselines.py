"""Show that each baseline learns: overfit three real images, and evaluate it on them.

PLINSPECT_FITTINGS=insulators python benchmarks/overfit_baselines.py DATA/insulators OUT [NAME ...]
"""

import argparse
import json
from pathlib import Path

import plinspect_mm.plugin  # noqa: F401

# isort: split
from mmengine import Config, dump

from plinspect_mm.engine.config_loading import merge_config
from plinspect_mm.experiments import runs
from plinspect_mm.experiments.table import format_table, get_score_columns
from plinspect_mm.paths import CONFIG_DIR

IMAGE_COUNT = 3
PIPELINE = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations'),
    dict(type='Resize', scale=(256, 160)),  # small, for a CPU
    dict(type='PackDetInputs'),
]


def write_subset(directory: Path, annotation_path: Path) -> None:
    """Write the annotations of the first `IMAGE_COUNT` images that contain a broken disc."""
    coco = json.loads((directory / 'train.json').read_bytes())
    ids = {category['name']: category['id'] for category in coco['categories']}
    broken = {box['image_id'] for box in coco['annotations'] if box['category_id'] == ids['broken']}
    selected_ids = sorted(broken)[:IMAGE_COUNT]
    coco['images'] = [image for image in coco['images'] if image['id'] in selected_ids]
    coco['annotations'] = [box for box in coco['annotations'] if box['image_id'] in selected_ids]
    dump(coco, annotation_path)


def build_overfit_config(cfg: Config, directory: Path, annotation_path: Path, steps: int) -> Config:
    subset = dict(data_root=str(directory), ann_file=str(annotation_path), pipeline=PIPELINE)
    dataset = dict(cfg.fittings.train, _delete_=True, **subset)
    loader = dict(batch_size=1, num_workers=0, persistent_workers=False, dataset=dataset)
    # OpenMMLab's checkpoints are not needed: DETR's weights hold a ResNet-50 for all but YOLOX.
    from_scratch = cfg.model.type == 'YOLOX'
    overrides: dict[str, object] = {
        'load_from': None if from_scratch else 'hf://facebook/detr-resnet-50',
        'model.data_preprocessor.batch_augments': None,
        'train_dataloader': dict(loader, sampler=dict(type='InfiniteSampler')),
        'test_dataloader': loader,
        'test_evaluator.ann_file': str(annotation_path),
        'train_cfg': dict(_delete_=True, by_epoch=False, max_iters=steps),
        'optim_wrapper': dict(
            _delete_=True,
            optimizer=dict(type='AdamW', lr=2e-3 if from_scratch else 2e-4, fused=True),
            clip_grad=dict(max_norm=1),
        ),
        'param_scheduler': [
            dict(type='LinearLR', start_factor=0.05, by_epoch=False, end=20),
            dict(type='CosineAnnealingLR', by_epoch=False),
        ],
        'default_hooks.checkpoint': dict(by_epoch=False, interval=steps),
        'custom_hooks': [],
    }
    if from_scratch:
        overrides['train_dataloader.batch_size'] = IMAGE_COUNT  # for its batch norms
    else:
        overrides['model.backbone.frozen_stages'] = 4
    if 'rpn_head' in cfg.model:
        overrides['model.train_cfg.rcnn.sampler.num'] = 64
        overrides['model.rpn_head.anchor_generator.scales'] = [3]  # scaled down like the images
    return merge_config(
        cfg, overrides | dict.fromkeys(['val_cfg', 'val_dataloader', 'val_evaluator'])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('directory', type=Path, help='the insulator dataset')
    parser.add_argument('work_dir', type=Path)
    parser.add_argument('names', nargs='*', help='default: every baseline')
    parser.add_argument('--steps', type=int, default=300)
    args = parser.parse_args()

    annotation_path, rows = args.work_dir.resolve() / 'annotations.json', {}
    write_subset(args.directory, annotation_path)
    for name in args.names or sorted(path.stem for path in CONFIG_DIR.glob('baselines/*.py')):
        cfg = Config.fromfile(CONFIG_DIR / 'baselines' / f'{name}.py')
        cfg = build_overfit_config(cfg, args.directory, annotation_path, args.steps)
        checkpoint = runs.train_or_resume(cfg, args.work_dir / name, seed=0, launcher='none')
        record = args.work_dir / name / 'scores.json'
        rows[name] = [
            get_score_columns(
                runs.evaluate_checkpoint(cfg, str(checkpoint), record, launcher='none')
            )
        ]
    print(format_table(rows))


if __name__ == '__main__':
    main()
