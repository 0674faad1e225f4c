# For `plinspect compare --settings`: cpu_budget.py for every baseline, at about equal CPU time.
# Only DETR's COCO weights are on Hugging Face. The other ResNet-50 rows start from its backbone,
# and YOLOX starts from random weights.
_base_ = ['./cpu_budget.py', './fittings.py']

# Inversely proportional to each row's CPU time per step. Those of R101 and YOLOX-m are estimates.
epochs_by_row = {
    'detr_r50': 18, 'deformable-detr_r50': 1, 'sparse-detr_r50': 2, 'mga-detr_r50': 5,
    'mga-detr-guided_r50': 10, 'faster-rcnn_r50': 2, 'faster-rcnn_r101': 2, 'yolox_s': 9,
    'yolox_m': 4,
}  # fmt: skip
transformer = _base_.model
model = dict(_delete_=True)
rows = {
    '*detr*': dict(model=transformer),
    'faster-rcnn*': dict(
        model=dict(backbone=transformer.backbone),
        optim_wrapper=dict(optimizer=dict(_delete_=True, type='AdamW', lr=2e-4, weight_decay=0.05)),
        custom_hooks=_base_.custom_hooks[:1],  # with P2, the cache would be twice as large
    ),
    'yolox*': dict(
        load_from=None,
        model=dict(data_preprocessor=dict(batch_augments=None)),
        train_dataloader=dict(
            dataset=dict(_base_.fittings.train, _delete_=True, **_base_.train_dataloader.dataset)
        ),
        optim_wrapper=dict(_delete_=True, optimizer=dict(type='AdamW', lr=1e-3, weight_decay=0.05)),
        custom_hooks=_base_.custom_hooks[:1],
    ),
}
for name, max_epochs in epochs_by_row.items():
    rows[name] = dict(train_cfg=dict(max_epochs=max_epochs))
del epochs_by_row, transformer, name, max_epochs
