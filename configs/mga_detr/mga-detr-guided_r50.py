# MGA-DETR for small datasets and short schedules: boxes supervise AMM's scorers, extra queries come
# from small-object proposals, and class scores predict the IoU.
_base_ = ['./mga-detr_r50.py', '../_base_/new_layers.py']

bifpn = dict(_base_.bifpn, num_repeats=1)
model = dict(
    type='GuidedMGADETR',
    neck=[_base_.mvgt, bifpn],
    encoder=dict(supervision='boxes'),
    bbox_head=dict(
        loss_cls=dict(_delete_=True, type='QualityFocalLoss', use_sigmoid=True, loss_weight=2.0)
    ),
    train_cfg=dict(
        assigner=dict(
            match_costs=[
                dict(type='FocalLossCost', weight=2.0),
                *_base_.model.train_cfg.assigner.match_costs[1:],
            ]
        )
    ),
)
optim_wrapper = _base_.new_layer_optim_wrapper
