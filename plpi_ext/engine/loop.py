"""A training loop that resumes at once."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from mmengine.registry import LOOPS
from mmengine.runner import IterBasedTrainLoop
from torch.utils.data import Sampler

from plpi_ext.core.seeding import seed_from


@LOOPS.register_module()
class ResumableTrainLoop(IterBasedTrainLoop):
    """Tells the sampler where to start, where mmengine would load every earlier batch again.

    The sampler must be endless and have a `start_step`, as `MixedBatchSampler` does.
    """

    def run(self) -> Any:
        if self._iter >= self._max_iters and self.runner.val_loop:
            # A run can be stopped between its last checkpoint and its last validation.
            self.runner.call_hook("before_train")
            self.runner.val_loop.run()
            self.runner.call_hook("after_train")
            return self.runner.model
        self.restart_batches(self._iter, passed_over=self._iter)
        return super().run()

    def run_iter(self, data_batch: Any) -> None:
        seed_from(self.runner.seed, self.runner.rank, self._iter)
        super().run_iter(data_batch)

    def restart_batches(self, step: int, passed_over: int) -> None:
        """Load from `step` on. mmengine will ask to pass over that many batches first."""
        self.dataloader.sampler.start_step = step
        self.dataloader_iterator = _StartedBatches(self.dataloader, passed_over)


class _StartedBatches:
    """Batches that already start at `step`, so that mmengine's catching up loads nothing."""

    def __init__(self, dataloader: Any, step: int) -> None:
        self._batches: Iterator[Any] = iter(dataloader)
        self._to_pass_over = step

    def skip_iter(self, steps: int) -> None:
        self._to_pass_over -= steps

    def __next__(self) -> Any:
        if self._to_pass_over:  # mmengine 0.10.7 catches up by calling next()
            self._to_pass_over -= 1
            return None
        return next(self._batches)


class DrawSampler(Sampler[int]):
    """Numbers made-up batches, so that ranks see different ones and a resumed run sees the next."""

    def __init__(self, rank: int, ranks: int) -> None:
        self.rank, self.ranks, self.start_step = rank, ranks, 0

    def __iter__(self) -> Iterator[int]:
        return count(self.start_step * self.ranks + self.rank, self.ranks)

    def __len__(self) -> int:
        return 2**31
