"""A checkpoint hook that leaves a usable checkpoint whenever the process is killed."""

from pathlib import Path
from typing import Any

from mmdet.registry import HOOKS
from mmengine.dist import is_main_process
from mmengine.fileio import LocalBackend, register_backend
from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner

from plinspect_mm.utils.atomic_write import write_atomically

LAST_CHECKPOINT_NAME = 'last_checkpoint'


@register_backend('atomic_local')
class AtomicLocalBackend(LocalBackend):
    """A local file backend whose `put` is atomic, as an object store's is."""

    def put(self, obj: bytes, filepath: str | Path) -> None:
        with write_atomically(Path(filepath)) as temporary_path:
            super().put(obj, temporary_path)


@HOOKS.register_module()
class AtomicCheckpointHook(CheckpointHook):
    """`CheckpointHook`, with atomic writes and with old checkpoints deleted last.

    MMEngine's hook first deletes the old checkpoint, then writes the new one and the
    `last_checkpoint` file in place. The arguments are the same.
    """

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        if isinstance(getattr(self.file_backend, 'client', self.file_backend), LocalBackend):
            self.file_client_args, self.backend_args = None, {'backend': 'atomic_local'}

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict[str, Any]) -> None:
        outdated_path = None
        # A step is saved a second time when it gives the best checkpoint.
        if self.max_keep_ckpts > 0 and step not in self.keep_ckpt_ids:
            if len(self.keep_ckpt_ids) == self.max_keep_ckpts:
                outdated_path = self._get_checkpoint_path(self.keep_ckpt_ids.popleft())
            self.keep_ckpt_ids.append(step)
            runner.message_hub.update_info('keep_ckpt_ids', list(self.keep_ckpt_ids))

        self.last_ckpt = self._get_checkpoint_path(step)
        runner.message_hub.update_info('last_ckpt', self.last_ckpt)
        runner.save_checkpoint(
            self.out_dir,
            self.filename_tmpl.format(step),
            self.file_client_args,
            save_optimizer=self.save_optimizer,
            save_param_scheduler=self.save_param_scheduler,
            meta=meta,
            by_epoch=self.by_epoch,
            backend_args=self.backend_args,
            **self.args,
        )
        if is_main_process():
            with write_atomically(Path(runner.work_dir, LAST_CHECKPOINT_NAME)) as temporary_path:
                temporary_path.write_text(self.last_ckpt)  # MMEngine reads the locale's encoding
            self._remove_checkpoint(outdated_path)

    def _save_best_checkpoint(self, runner: Runner, metrics: dict[str, float]) -> None:
        if not self.save_best:
            return
        # Hide the previous paths from the base class, which would delete them before it saves.
        previous_paths = self._get_best_paths()
        self._set_best_paths([None] * len(previous_paths))
        super()._save_best_checkpoint(runner, metrics)
        pairs = zip(self._get_best_paths(), previous_paths, strict=True)
        current_paths = [new_path or previous_path for new_path, previous_path in pairs]
        self._set_best_paths(current_paths)
        if is_main_process():
            for path in set(previous_paths) - set(current_paths):
                self._remove_checkpoint(path)

    def _get_checkpoint_path(self, step: int) -> str:
        return self.file_backend.join_path(self.out_dir, self.filename_tmpl.format(step))

    def _get_best_paths(self) -> list[str | None]:
        if len(self.key_indicators) == 1:
            return [self.best_ckpt_path]
        return [self.best_ckpt_path_dict[key] for key in self.key_indicators]

    def _set_best_paths(self, paths: list[str | None]) -> None:
        if len(self.key_indicators) == 1:
            self.best_ckpt_path: str | None = paths[0]
        else:
            self.best_ckpt_path_dict = dict(zip(self.key_indicators, paths, strict=True))

    def _remove_checkpoint(self, path: str | None) -> None:
        if path and self.file_backend.isfile(path):
            self.file_backend.remove(path)
        elif path and self.file_backend.isdir(path):  # DeepSpeed saves directories
            self.file_backend.rmtree(path)


def find_last_checkpoint(work_directory: Path) -> Path | None:
    """Return the last checkpoint of a run, or None. The work directory may have been moved."""
    pointer_path = work_directory / LAST_CHECKPOINT_NAME
    if not pointer_path.exists():
        return None
    recorded_path = Path(pointer_path.read_text().strip())
    local_path = work_directory / recorded_path.name
    return local_path if local_path.exists() else recorded_path
