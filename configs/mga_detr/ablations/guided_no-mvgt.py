_base_ = '../mga-detr-guided_r50.py'

model = dict(neck=[_base_.bifpn])
