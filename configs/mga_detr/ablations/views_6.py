_base_ = '../mga-detr_r50.py'

model = dict(neck=[dict(_base_.mvgt, num_views=6), _base_.bifpn])
