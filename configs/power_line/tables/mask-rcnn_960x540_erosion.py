_base_ = './mask-rcnn_960x540.py'

model = dict(post_processor=dict(_delete_=True, type='Erosion'))
