"""A hook that validates the `num_classes` of the heads."""

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from plinspect_mm.errors import UsageError


@HOOKS.register_module()
class ClassCountHook(Hook):
    """Raise `UsageError` before training if a box or mask head and the dataset differ in classes.

    MMDetection's `NumClassCheckHook` raises an `AssertionError` instead, and also checks modules
    whose `num_classes` does not depend on the dataset.
    """

    def before_train(self, runner: Runner) -> None:
        class_count = len(runner.train_dataloader.dataset.metainfo['classes'])
        for name, module in runner.model.named_modules():
            is_head = name.rstrip('.0123456789').endswith(('bbox_head', 'mask_head'))
            if is_head and getattr(module, 'num_classes', class_count) != class_count:
                raise UsageError(
                    f'The dataset has {class_count} classes, but {name} has {module.num_classes}: '
                    f'set its num_classes to {class_count}'
                )
