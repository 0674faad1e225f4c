# Without AMM the encoder reads P5 to P7: attention over P3 and P4 would take about 15 GB.
_base_ = '../mga-detr_r50.py'

model = dict(encoder=_base_.plain_encoder)
