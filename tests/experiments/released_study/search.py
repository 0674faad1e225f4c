_base_ = 'plinspect_mm::power_line/wire-net.py'

model = dict(overlap=64)
