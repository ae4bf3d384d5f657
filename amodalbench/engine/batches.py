"""Which samples each step, process and pass trains on."""

from typing import Any, Protocol

import numpy as np
from mmengine import dist

from amodalbench.errors import BadInput
from amodalbench.settings import Schedule


class Samples(Protocol):
    def __len__(self) -> int: ...

    def draw(self, index: int, rng: np.random.Generator) -> Any: ...

    def collate(self, items: list[Any]) -> Any: ...


def passes_per_step(schedule: Schedule) -> int:
    """Count the fewest equal passes, of at most `device_batch` samples, in this process's share."""
    share, left_over = divmod(schedule.batch_size, dist.get_world_size())
    if left_over:
        raise BadInput(
            f"train.batch_size is {schedule.batch_size} over all processes, which {dist.get_world_size()} "
            "processes can't share equally. To use more GPUs, run several trainings at once with --jobs."
        )
    most = min(schedule.device_batch or share, share)
    return share // next(size for size in range(most, 0, -1) if share % size == 0)


class Batches:
    """Makes this rank's share of each step's batch. The samples come in a new order every epoch."""

    def __init__(self, samples: Samples, batch_size: int, seed: int, passes: int = 1) -> None:
        self.samples, self.batch_size, self.seed, self.passes = samples, batch_size, seed, passes
        self.rank, self.ranks = dist.get_dist_info()
        self._epoch, self._order = -1, np.arange(0)

    @property
    def pass_size(self) -> int:
        return self.batch_size // self.ranks // self.passes

    def __getitem__(self, step: int) -> list[Any] | BadInput:
        """Return one collated batch for each pass."""
        numbers = range(step * self.batch_size + self.rank, (step + 1) * self.batch_size, self.ranks)
        size = self.pass_size
        try:
            return [
                self.samples.collate([self._draw(number) for number in numbers[start : start + size]])
                for start in range(0, len(numbers), size)
            ]
        except BadInput as error:  # raised in a loader's worker, it would arrive wrapped in a traceback
            return error

    def _draw(self, number: int) -> Any:
        epoch, position = divmod(number, len(self.samples))
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([self.seed, 0, epoch]).permutation(len(self.samples))
        return self.samples.draw(int(self._order[position]), np.random.default_rng([self.seed, 1, number]))
