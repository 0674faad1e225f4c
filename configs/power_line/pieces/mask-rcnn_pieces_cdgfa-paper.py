_base_ = './mask-rcnn_pieces.py'

model = dict(post_processor=dict(_delete_=True, type='CDGFA', preset='paper'))
