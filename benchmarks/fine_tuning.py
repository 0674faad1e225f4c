"""The tutorial's loop on CPLID: run, correct 20 images, convert, train and compare.

python benchmarks/fine_tuning.py DATA OUT [--only fittings]

The boxes of cplid/fittings.json stand in for the corrections, and the predicted lines are accepted
as they are. It prints the gain on the other images, and the loss on the shipped models' own
validation sets.
"""

import argparse
import json
import random
import time
from pathlib import Path

import plinspect_mm
from plinspect_mm.structures.prediction import KINDS, Kind, Record
from plinspect_mm.utils.file_search import find_images


def correct_boxes(directory: Path, records: list[Record], coco_path: Path) -> None:
    """Replace the rectangles in the LabelMe files of a run with the boxes of a COCO file."""
    coco = json.loads(coco_path.read_bytes())
    class_names = {category['id']: category['name'] for category in coco['categories']}
    image_ids = {image['file_name']: image['id'] for image in coco['images']}
    for record in records:
        path = directory / record['labelme']
        document = json.loads(path.read_bytes())
        shapes = [shape for shape in document['shapes'] if shape['shape_type'] != 'rectangle']
        for entry in coco['annotations']:
            if entry['image_id'] == image_ids[record['image']]:
                left, top, width, height = entry['bbox']
                points = [[left, top], [left + width, top + height]]
                label = class_names[entry['category_id']]
                shapes.append({'label': label, 'points': points, 'shape_type': 'rectangle'})
        path.write_text(json.dumps(document | {'shapes': shapes}))


def compare_models(
    images: list[Path], labels: Path, out: Path, kind: Kind, config: Path, checkpoint: Path
) -> str:
    """Run the shipped and the fine-tuned model, and describe the change in their main metric."""
    min_score = 0 if kind == 'fittings' else None  # AP needs the boxes of every score
    plinspect_mm.run(images, out / 'before', only=kind, min_score=min_score)
    plinspect_mm.run(
        images, out / 'after', only=kind, min_score=min_score, config=config, checkpoint=checkpoint
    )
    result = plinspect_mm.evaluate([out / 'before', out / 'after'], labels, out / 'evaluation')
    metric, scale = ('coco/bbox_mAP_50', 100) if kind == 'fittings' else ('wire/DSC', 1)
    (change,) = [x for x in result.differences if x.metric == metric]
    before, after = (scale * scores[metric] for scores in result.scores.values())
    return (
        f'{metric} on {len(images)} images: {before:.1f} to {after:.1f}, {after - before:+.1f} '
        f'[{scale * change.low:+.1f}, {scale * change.high:+.1f}]'
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data', type=Path)
    parser.add_argument('out', type=Path, help='a new directory')
    parser.add_argument('--only', choices=KINDS)
    parser.add_argument('--count', type=int, default=20, help='of corrected images')
    parser.add_argument('--seed', type=int, default=0, help='of their selection')
    args = parser.parse_args()
    data, out, cplid_labels = args.data, args.out, args.data / 'cplid/fittings.json'

    images = find_images(data / 'cplid/images')
    random.Random(args.seed).shuffle(images)
    summary = plinspect_mm.run(images[: args.count], out / 'flight')
    correct_boxes(out / 'flight', summary.records, cplid_labels)
    conversion = plinspect_mm.convert(out / 'flight', out / 'corrected')
    print(conversion, flush=True)

    fittings_coco = json.loads((data / 'fittings/val.json').read_bytes())
    fittings_images = [data / 'fittings/images' / x['file_name'] for x in fittings_coco['images']]
    test_sets = {
        'fittings': [
            ('cplid', images[args.count :], cplid_labels),
            ('fittings-val', fittings_images, data / 'fittings/val.json'),
        ],
        'lines': [('ttpla-val', find_images(data / 'ttpla/val'), data / 'ttpla/val')],
    }
    results = []
    for model in conversion.models:
        kind: Kind = 'lines' if model.finds_wires else 'fittings'
        if args.only not in (None, kind):
            continue
        config, start_time = conversion.out / model.file_name, time.perf_counter()
        checkpoint = plinspect_mm.train(config, work_dir=out / f'work-{kind}')
        assert checkpoint
        results.append(f'Training {kind}: {(time.perf_counter() - start_time) / 60:.1f} minutes')
        for name, paths, labels in test_sets[kind]:
            change = compare_models(paths, labels, out / name, kind, config, checkpoint)
            results.append(f'  {name}, {change}')
    print('\n'.join(results))


if __name__ == '__main__':
    main()
