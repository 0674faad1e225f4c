_base_ = './dense_no-mvgt.py'

model = dict(neck=[dict(_base_.mvgt, learnable=True), _base_.bifpn])
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(homographies=dict(decay_mult=0))))
