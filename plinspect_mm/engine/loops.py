"""An iteration-based training loop that resumes immediately."""

from itertools import chain, repeat
from typing import Any

from mmdet.registry import LOOPS
from mmengine.dataset import DefaultSampler, InfiniteSampler
from mmengine.runner import IterBasedTrainLoop


@LOOPS.register_module()
class FastResumeTrainLoop(IterBasedTrainLoop):
    """`IterBasedTrainLoop`, except that a resumed run continues with a new shuffle.

    The base class loads and discards every earlier batch. That is still done for a sampler that
    does not shuffle, since its order matters.
    """

    dataloader_iterator: Any

    def run(self) -> Any:
        sampler = getattr(self.dataloader.batch_sampler, 'sampler', None)
        if self.iter and isinstance(sampler, DefaultSampler | InfiniteSampler) and sampler.shuffle:
            sampler.seed += self.iter
            if isinstance(sampler, InfiniteSampler):
                sampler.indices = sampler._indices_of_rank()
            batches = type(self.dataloader_iterator)(self.dataloader)
            # The base class discards the first `iter` items.
            self.dataloader_iterator = chain(repeat(None, self.iter), batches)
        return super().run()
