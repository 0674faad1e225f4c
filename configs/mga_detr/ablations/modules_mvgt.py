_base_ = './modules_mvgt-amm.py'

model = dict(encoder=_base_.plain_encoder)
