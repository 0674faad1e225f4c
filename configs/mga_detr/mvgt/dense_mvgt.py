_base_ = './dense_no-mvgt.py'

model = dict(neck=[_base_.mvgt, _base_.bifpn])
