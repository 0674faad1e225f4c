# The untrained scorers prune fully from the first step.
_base_ = '../mga-detr_r50.py'

model = dict(encoder=dict(pruning_schedule=None))
