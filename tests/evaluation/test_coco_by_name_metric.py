import plinspect_mm.plugin

# isort: split
import pytest
import torch

from plinspect_mm.evaluation import CocoByNameMetric


def test_selected_classes_score_as_evaluate_scores_the_results_file(data_root, tmp_path):
    ann_file = data_root / 'insulators/val.json'
    metric = CocoByNameMetric(
        str(ann_file), ['insulator', 'broken'], classwise=True, outfile_prefix=str(tmp_path / 'x')
    )
    metric.dataset_meta = {'classes': ['Broken', 'unlabeled', 'Insulator']}
    instances = dict(
        bboxes=torch.tensor([[170.0, 40, 194, 56], [0, 0, 9, 9], [30, 20, 120, 100]]),
        scores=torch.tensor([0.9, 0.8, 0.7]),
        labels=torch.arange(3),
    )
    metric.process({}, [dict(img_id=0, ori_shape=(160, 240), pred_instances=instances)])
    scores = metric.evaluate(1)
    assert (scores['coco/broken_precision'], scores['coco/insulator_precision']) == (1, 0.4)

    result = plinspect_mm.evaluate(
        tmp_path / 'x.bbox.json', ann_file, tmp_path / 'out', classes=metric.classes
    )
    assert result.metrics == pytest.approx(scores, abs=5e-4)
