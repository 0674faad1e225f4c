_base_ = '../mga-detr_r50.py'

model = _base_.without_bifpn
