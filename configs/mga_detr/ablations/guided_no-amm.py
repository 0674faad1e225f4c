# Proposals then come from all tokens, and the encoder reads P5 to P7.
_base_ = '../mga-detr-guided_r50.py'

model = dict(encoder=_base_.plain_encoder)
