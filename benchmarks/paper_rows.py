"""The trainings behind the `paper` tables."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from msgspec.structs import replace

from amodalbench.data.made_up import Look, look_of
from amodalbench.files import key_of
from amodalbench.runs.plan import make_plan
from amodalbench.runs.steps import Training
from amodalbench.store.request import Request
from amodalbench.tables.spec import load_table, table_names
from amodalbench.tasks.adapter import Adapter

# Settings that change no tensor's size.
SIZELESS = (
    "train.",
    "prior.",
    "model.released_tilt",
    "model.released_paste",
    "model.visible_weight",
    "detector.labels",
)
BATCH = ("train.batch_size", "train.device_batch", "train.optimizer")
ON_REQUEST = {"silhouette": {"model.weights": "scratch"}}


@dataclass
class Case:
    """A training, or several that cost the same."""

    adapter: Adapter
    look: Look
    rows: list[str]  # TABLE/DATASET/ROW

    def __str__(self) -> str:
        more = f" and {len(self.rows) - 1} more" if self.rows[1:] else ""
        return f"{self.adapter.name} for {self.rows[0]}{more}"


def cases(cost: Callable[[Training, Look], object]) -> list[Case]:
    """One for each value of `cost`, which is `memory_cost` or `batch_cost`."""
    found: dict[str, Case] = {}
    for row, step in _trainings():
        look = look_of(step.split.source.name)
        key = key_of(step.adapter.name, step.adapter.task, cost(step, look))
        found.setdefault(key, Case(step.adapter, look, [])).rows.append(row)
    return list(found.values())


def memory_cost(step: Training, look: Look) -> object:
    """Crops have one size whatever the frame's, and a batch has as many of them on stills as on video."""
    values = {key: it for key, it in step.settings.items() if key in BATCH or not key.startswith(SIZELESS)}
    return values, look if step.adapter.task == "detection" else None


def batch_cost(step: Training, look: Look) -> object:
    values = {key: it for key, it in step.settings.items() if key.startswith(("crop.", "train.batch_size"))}
    return values, sorted(step.adapter.inputs), look


@cache
def _trainings() -> list[tuple[str, Training]]:
    """Of each table's rows, and of each method that trains only when asked to."""
    requests = {
        f"{table}/{column.title('paper')}/{row.name}": spec.request(row, column, "paper")
        for table in table_names()
        for spec in [load_table(table)]
        for column in spec.columns_at("paper")
        for row in spec.rows
    }
    for method, settings in ON_REQUEST.items():
        requests[f"no table/kins/{method}"] = Request(
            method=method, test="kins", tier="paper", overrides=settings
        )
    found = []
    for row, request in requests.items():
        if request and request.train:  # the test set shapes no training, and need not be here
            request = replace(request, test="tabletop")
        found += [(row, step) for step in (make_plan(request, fingerprints={}).trainings if request else [])]
    return found


def many_scenes(look: Look) -> int:
    """Enough for 2 GiB of decoded frames, which outgrow their cache as an official set's do."""
    return 2**31 // (3 * look.height * look.width * look.frames)
