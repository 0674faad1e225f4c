from setuptools import find_namespace_packages, setup

# The metadata is in pyproject.toml. This puts the weights and the top-level configs in the wheel.
config_packages = [f'plinspect_mm.configs.{name}' for name in find_namespace_packages('configs')]
setup(
    packages=[*find_namespace_packages(include=['plinspect_mm*']), *config_packages],
    package_dir={'plinspect_mm.configs': 'configs'},
    package_data={
        'plinspect_mm': ['py.typed'],
        '': ['*.html', '*.css', '*.js'],
        'plinspect_mm.weights': ['*.pth', '*.onnx', '*.md'],
    },
)
