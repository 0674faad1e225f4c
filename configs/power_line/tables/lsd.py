_base_ = ['../../_base_/ttpla.py', '../../_base_/default_runtime.py']
custom_imports = dict(imports=['plinspect_mm.plugin'])

load_from = 'untrained://'
model = dict(type='LSDDetector')
