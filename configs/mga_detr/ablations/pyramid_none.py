# P3 to P5 are only projected: the levels are not fused.
_base_ = '../mga-detr_r50.py'

model = dict(neck=[_base_.mvgt, dict(_base_.projection, in_channels=_base_.channels, num_outs=3)])
