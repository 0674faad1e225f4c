_base_ = './modules_bifpn-amm.py'

model = dict(encoder=_base_.plain_encoder)
