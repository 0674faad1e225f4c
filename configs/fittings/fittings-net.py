# The shipped model for seven classes of fittings and two insulator defects.
_base_ = './insulator-net.py'

decay_epoch, max_epochs = 13, 16
data_root = __import__('os').environ.get('PLINSPECT_DATA') or 'data'
fitting_classes = (
    'insulator', 'damper', 'spacer', 'grading ring', 'yoke plate', 'suspension clamp',
    'strain clamp',
)  # fmt: skip
defect_classes = tuple(_base_.defect_classes)
# For a precision of 80%, as the model card describes. A threshold of 1 turns a class off.
min_fitting_score = {
    'insulator': 0.45, 'damper': 0.5, 'spacer': 0.4, 'grading ring': 0.55, 'yoke plate': 0.5,
    'suspension clamp': 0.55, 'strain clamp': 1.0,
}  # fmt: skip

load_from = 'plinspect_mm://weights/insulator-net.pth'
model = dict(
    type='PyramidDetector',
    reductions=(1, 2),
    data_preprocessor=dict(pad_size_divisor=64),
    backbone=dict(init_cfg=None, frozen_modules=('conv_stem', 'bn1', 'blocks.0')),
    test_cfg=dict(score_thr=0.05, nms=dict(iou_threshold=0.45)),
    bbox_head=dict(
        type='PartialLabelRTMDetHead', num_classes=len(fitting_classes + defect_classes)
    ),
)

tower_images = dict(
    type='CocoByNameDataset',
    metainfo=dict(classes=fitting_classes),
    data_root=f'{data_root}/fittings',
    data_prefix=dict(img='images'),
)
# Defects are rare in the tower images. Without those negatives, sound insulators get defect boxes.
tower_train = dict(tower_images, ann_file='train.json', absent_classes=defect_classes, times=5)
ttpla_train = dict(
    tower_train,
    data_root=f'{data_root}/ttpla',
    ann_file='fittings.json',
    data_prefix=dict(img='train'),
    times=2,
)
close_up_train = dict(
    tower_images,
    metainfo=dict(classes=('insulator', *defect_classes)),
    data_root=f'{data_root}/insulators',
    ann_file='train.json',
    times=2,
)
view = dict(
    size=(512, 448),
    zoom=(0.85, 2.1),
    # The images of `yetgin` are too small.
    backgrounds=[site for site in _base_.all_wire_free_sites if not site.endswith('/yetgin')],
    empty_share=0.07,
    close_share=0.4,
    close_grid=(2, 2),
    rotation_probability=0.15,
    upright_probability=0.6,
    aspect_sigma=0.17,
)
train_dataloader = dict(
    dataset=dict(
        _delete_=True,
        type='MergedDataset',
        metainfo=dict(classes=fitting_classes + defect_classes),
        datasets=[tower_train, ttpla_train, close_up_train],
        pipeline=[
            *_base_.load,
            dict(_base_.view, **view),
            dict(type='RenderObjectRows'),
            dict(type='RenderFittings', classes=fitting_classes + defect_classes, scale=(28, 150)),
            # Insulators come in more colors than the training images show.
            dict(
                type='RandomApply',
                transforms=dict(type='YOLOXHSVRandomAug', hue_delta=90),
                prob=0.35,
            ),
            dict(type='Invert', prob=0.04),
            dict(_base_.pack, meta_keys=('img_path', 'img_shape', 'annotated_labels')),
        ],
    ),
)

fit = dict(type='ResizeToFit', scale=(1280, 1024))
val_dataloader = test_dataloader = dict(
    dataset=dict(
        _delete_=True,
        type='MergedDataset',
        metainfo=dict(classes=fitting_classes + defect_classes),
        datasets=[dict(tower_images, ann_file='val.json', test_mode=True)],
        test_mode=True,
        pipeline=[_base_.load[0], fit, _base_.load[1], _base_.pack],
    )
)
val_evaluator = test_evaluator = dict(
    ann_file=f'{data_root}/fittings/val.json', classes=fitting_classes
)

train_cfg = dict(max_epochs=max_epochs, val_interval=max_epochs)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, by_epoch=False, end=100),
    dict(
        type='LinearLR',
        start_factor=1,
        end_factor=0.01,
        begin=decay_epoch,
        end=max_epochs,
        convert_to_iter_based=True,
    ),
]
