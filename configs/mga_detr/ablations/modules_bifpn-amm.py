_base_ = '../mga-detr_r50.py'

model = dict(neck=[_base_.bifpn])
