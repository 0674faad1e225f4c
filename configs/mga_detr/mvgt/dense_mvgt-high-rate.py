_base_ = './dense_mvgt.py'

optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(view_mixers=dict(lr_mult=4))))
