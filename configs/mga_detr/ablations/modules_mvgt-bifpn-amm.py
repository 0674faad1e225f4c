_base_ = '../mga-detr_r50.py'
