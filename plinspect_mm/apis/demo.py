"""`plinspect demo`: run the shipped models on a rendered scene."""

from pathlib import Path

from plinspect_mm.apis.run import run
from plinspect_mm.inference import ResultStore, Summary
from plinspect_mm.paths import AnyPath
from plinspect_mm.synthetic.demo_scene import render_tower_scene
from plinspect_mm.visualization import encode_image

_SCENE_NAME = 'rendered-scene.png'


def demo(out: AnyPath = 'plinspect-demo') -> Summary:
    """Render a scene into the directory `out`, and write the results of `run` beside it."""
    store = ResultStore(Path(out))
    if not (store.path / _SCENE_NAME).exists():
        store.write_file(_SCENE_NAME, encode_image('.png', render_tower_scene()))
    return run(store.path / _SCENE_NAME, out)
