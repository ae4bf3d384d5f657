"""Training and prediction on MMEngine runners."""

from typing import Any, Protocol

import numpy as np


class Samples(Protocol):
    def __len__(self) -> int: ...

    def draw(self, index: int, rng: np.random.Generator) -> Any: ...

    def collate(self, items: list[Any]) -> Any: ...


class Items(Protocol):
    """Gives a test set as a model's inputs. If it has `workers`, that many threads read items early."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Any: ...
