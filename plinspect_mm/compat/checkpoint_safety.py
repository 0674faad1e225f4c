"""Patches to the parts of MMEngine that would execute code from a checkpoint."""

import functools
from typing import Any

import mmengine.runner.checkpoint
from mmengine.infer import BaseInferencer
from mmengine.runner import Runner

from plinspect_mm.errors import UsageError


def restrict_url_loader() -> None:
    """Pass `weights_only=True` for every scheme that downloads. torch.hub defaults to False."""
    mmengine.runner.checkpoint.load_url = functools.partial(
        mmengine.runner.checkpoint.load_url, weights_only=True
    )


def disable_stored_configs() -> None:
    """Stop `Runner.resume` and the inferencers from executing the config in a checkpoint."""
    upstream_load_checkpoint = Runner.load_checkpoint
    upstream_init_model = BaseInferencer._init_model

    def load_checkpoint(runner: Runner, *args: Any, **kwargs: Any) -> dict[str, Any]:
        checkpoint = upstream_load_checkpoint(runner, *args, **kwargs)
        checkpoint.get('meta', {}).pop('config', None)
        return checkpoint

    def init_model(inferencer: BaseInferencer, cfg: Any, *args: Any, **kwargs: Any) -> Any:
        if not cfg:
            raise UsageError('Pass the config as `model`: one stored in a checkpoint can run code')
        return upstream_init_model(inferencer, cfg, *args, **kwargs)

    Runner.load_checkpoint, BaseInferencer._init_model = load_checkpoint, init_model
