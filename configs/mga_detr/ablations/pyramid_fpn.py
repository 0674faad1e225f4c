# Like BiFPN, it is initialized to the identity on P5, so that DETR's weights benefit both equally.
_base_ = '../mga-detr_r50.py'

fresh = dict(type='Xavier', layer='Conv2d', distribution='uniform')
identity = [dict(type='Dirac', name='fpn_convs')]
fpn = dict(_base_.bifpn, type='FPN', init_cfg=dict(fresh, override=identity))
model = dict(neck=[_base_.mvgt, fpn])
