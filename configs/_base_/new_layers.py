# An `optim_wrapper` for short schedules, in which the layers without COCO weights learn faster.
# Those from P3 and P4 to the proposals converge faster with Muon. All others train with AdamW.
fine_path = (
    'lateral_convs.0.weight', 'lateral_convs.1.weight', 'top_down.0', 'top_down.1', 'bottom_up.0',
    'small_objects.trunk', 'small_objects.first_guess',
)  # fmt: skip
rates = {key: dict(muon=True, lr_mult=40, decay_mult=100) for key in fine_path}
rates.update({key: dict(lr_mult=10) for key in ('fc_cls', 'scorers', 'small_objects')})
new_layer_optim_wrapper = dict(
    optimizer=dict(type='TimmMuon', marked_only=True, betas=(0.9, 0.999), eps=1e-8),
    paramwise_cfg=dict(custom_keys=rates),
)
del fine_path, rates
