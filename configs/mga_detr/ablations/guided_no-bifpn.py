_base_ = '../mga-detr-guided_r50.py'

model = _base_.without_bifpn
