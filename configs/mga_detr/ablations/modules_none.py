# DETR, with the paper's training settings.
_base_ = './modules_amm.py'

model = dict(encoder=_base_.plain_encoder)
