_base_ = '../mga-detr_r50.py'

model = dict(encoder=dict(distillation_weight=0.5))  # DynamicViT's weight
