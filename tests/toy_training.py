"""A network and samples small enough to train in milliseconds."""

import torch
from torch import nn

from amodalbench.settings import Schedule

SCHEDULE = Schedule(steps=9, batch_size=4, lr=0.05, warmup_steps=2, lr_decay="cosine")


class Points:
    def __len__(self):
        return 10

    def draw(self, index, rng):
        return [index, rng.random()]

    def collate(self, items):
        return torch.tensor(items, dtype=torch.float32)


class Net(nn.Module):
    """Has running statistics and dropout, both of which a careless resume gets wrong."""

    def __init__(self, fail_at=None, scale=1.0, plain=False):
        super().__init__()
        torch.manual_seed(0)
        middle = [nn.LayerNorm(8), nn.Tanh()] if plain else [nn.BatchNorm1d(8), nn.Dropout()]
        self.layers = nn.Sequential(nn.Linear(2, 8), *middle, nn.Linear(8, 1))
        self.fail_at, self.scale, self.calls = fail_at, scale, 0

    def forward(self, batch):
        self.calls += 1
        if self.calls == self.fail_at:
            raise KeyboardInterrupt
        outputs = self.layers(batch)[:, 0]
        return {"fit": self.scale * (outputs - batch[:, 1]).square().mean(), "size": outputs.abs().mean() / 9}

    def predict(self, item):
        torch.rand(1)  # a validation that draws random numbers must not disturb the training
        return [{"value": self.layers(item[None]).item()}]
