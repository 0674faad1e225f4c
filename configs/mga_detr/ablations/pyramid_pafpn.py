_base_ = './pyramid_fpn.py'

identity = [
    *_base_.identity,
    dict(type='Dirac', name='pafpn_convs'),
    dict(type='Constant', val=0, name='downsample_convs'),
]
pafpn = dict(_base_.fpn, type='PAFPN', init_cfg=dict(_base_.fresh, override=identity))
model = dict(neck=[_base_.mvgt, pafpn])
