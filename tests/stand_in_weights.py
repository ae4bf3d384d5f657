"""Checkpoints with the names and shapes of the authors' files, and the stand-in values of the references."""

import csv
from pathlib import Path

import torch
from reference import weights

REFERENCE = Path(weights.__file__).parent


def stand_in_checkpoint(keys, seed=0):
    """`keys` names the file that lists the tensors. Those that the authors' code computes are zeros here."""
    state = {}
    with (REFERENCE / keys).open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            key, shape = row["key"], [int(side) for side in row["shape"].split("x") if side]
            fixed = row["role"] == "fixed"
            state[key] = torch.zeros(shape) if fixed else torch.from_numpy(weights.weight(key, shape, seed))
    return state
