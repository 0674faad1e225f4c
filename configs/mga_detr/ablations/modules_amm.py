_base_ = './modules_mvgt-amm.py'

model = dict(neck=[_base_.projection])
