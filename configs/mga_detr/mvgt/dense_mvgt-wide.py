_base_ = './dense_no-mvgt.py'

model = dict(neck=[dict(_base_.mvgt, view_channels=96), _base_.bifpn])
