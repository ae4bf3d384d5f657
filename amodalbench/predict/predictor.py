"""Find a finished model and apply it outside any run, so that nothing is trained, cached or scored."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from amodalbench.data.schema import Dataset, Id, class_key
from amodalbench.engine import devices
from amodalbench.engine.checkpoint import FILE_NAME
from amodalbench.engine.infer import Items, Predictions, predict_items
from amodalbench.engine.processes import progress
from amodalbench.errors import BadInput
from amodalbench.files import work_dir
from amodalbench.masks.patch import Patch
from amodalbench.masks.rle import Rle
from amodalbench.plugins.info import Task
from amodalbench.plugins.registry import get_method, method_names
from amodalbench.report.drawing import Shape, colour
from amodalbench.runs.plan import plan_model
from amodalbench.runs.steps import Training
from amodalbench.runs.training import unfinished
from amodalbench.runs.weights import explaining_unknown_classes, load_model, read_header
from amodalbench.scoring.order import order_of
from amodalbench.store.request import Request, Tier
from amodalbench.tasks.adapter import Adapter

UNKNOWN = ""  # the category id of objects whose class nobody gave

MIN_SCORE = 0.5  # of the detections that are drawn

Item = TypeVar("Item")


class Predicted(NamedTuple):
    """One object in one frame."""

    number: int  # a given object's own, or a detection's rank in its image, from 1
    amodal: Rle
    visible: Rle | None
    category: str | None = None
    score: float | None = None  # a detector's
    layer: int | None = None  # 0 if no object hides it, and else one more than the deepest that does
    behind: tuple[int, ...] = ()  # the numbers of the objects that hide it

    def shape(self) -> Shape:
        """Return it as it is drawn: only what the method predicted, even if that misses visible pixels."""
        amodal, visible = Patch.from_rle(self.amodal), None
        if self.visible:
            pixels = Patch.from_rle(self.visible).within(amodal.box) & amodal.pixels
            visible = Patch(pixels, amodal.box, amodal.height, amodal.width)
        label = f"{self.number} {self.category}" if self.category else str(self.number)
        if self.score is not None:
            label += f" {self.score:.2f}"
        if self.behind:
            label += f"\nbehind {', '.join(map(str, self.behind))}"
        return Shape(amodal, visible, colour(self.number - 1), label)


def find_model(
    model: str | os.PathLike[str],
    task: Task | None = None,
    *,
    train: str | None = None,
    train_images: str | None = None,
    weights: str | None = None,
    tier: Tier = "mini",
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
) -> tuple[Adapter, Path | None]:
    """Return the method with its settings, and its weights, for a method's name or a weights file.

    Without `task`, it is the one that the weights were trained for, or else the method's own.
    """
    if (name := os.fspath(model)) not in method_names():
        if not Path(name).is_file():
            raise BadInput(f"{name} is not a weights file or a method ({', '.join(method_names())})")
        if train or weights:
            raise BadInput("--train and --weights go with a method's name, not with a weights file")
        if (own := read_header(Path(name))) is None:
            raise BadInput(f"{name} was not written by amodalbench; use `predict METHOD --weights {name}`")
        name, weights = own.method, name
    if train and weights:
        raise BadInput("--train and --weights each choose the weights; give one of them")
    header = read_header(Path(weights)) if weights else None
    if header and task and header.task != task:
        advice = "; leave out --masks and the other options for objects" if task == "completion" else ""
        raise BadInput(f"{weights} holds weights for {header.task}{advice}")
    task = task or (header.task if header else get_method(name).task)
    request = Request(
        method=name,
        test=train or "orbit-simple",  # a plan wants a test set, which is never opened here
        tier=tier,
        task=task,
        train=train,
        seed=seed,
        overrides=dict(overrides or {}),
        images=train_images,
        train_images=train_images,
        weights=weights,
    )
    adapter, origin = plan_model(request, task)
    if isinstance(origin, Training) and not train:
        raise BadInput(f"{name} needs weights; add --train DATASET, naming what `run` trained it on")
    if isinstance(origin, Training) and not origin.path.exists():
        if (checkpoint := unfinished(origin.path) / FILE_NAME).exists():
            raise BadInput(f"that training is unfinished. To use it as it stands, give {checkpoint} as MODEL")
        raise BadInput(f"{work_dir()} has no such weights. Train them with: {request.command()}")
    return adapter, origin.path if origin else None


class Predictor:
    """Holds a model, built once, for datasets whose categories are `self.categories`."""

    def __init__(self, adapter: Adapter, weights: Path | None) -> None:
        header = read_header(weights) if weights else None
        self.adapter, self.weights, self.device = adapter, weights, devices.device()
        self.classes = dict(header.categories if header else adapter.own_classes(weights) or ())
        named = Dataset(adapter.name, "images", Path(), self.classes or {1: "object"}, [], [])
        with torch.random.fork_rng([]):  # fresh weights are drawn before the real ones replace them
            self.model, self.labels = load_model(adapter, weights, named)
        self.model.to(self.device).eval()
        self.categories = named.categories | ({UNKNOWN: "unknown"} if adapter.task == "completion" else {})

    def category_id(self, name: str | None) -> Id:
        """Return a class's id. An object without a class never passes for one of the model's several."""
        if not self.classes:
            return 1
        if name is None:
            return UNKNOWN if len(self.classes) > 1 else next(iter(self.classes))
        if (id_ := self.known_class(name)) is None:
            raise BadInput(
                f"there is no class {name!r}: these weights know {', '.join(self.classes.values())}"
            )
        return id_

    def known_class(self, name: str) -> Id | None:
        return next((id_ for id_, known in self.classes.items() if class_key(known) == class_key(name)), None)

    def lacks_classes(self, dataset: Dataset) -> bool:
        """Say whether the method reads classes, and is told none of the objects'."""
        return self.adapter.uses_classes and {each.category_id for each in dataset.instances} == {UNKNOWN}

    def test(self, dataset: Dataset) -> tuple[Any, Items]:
        return self.adapter.test(self.model, dataset, self.labels)

    def predict(self, dataset: Dataset, title: str | None = None) -> Predictions:
        """Return the records of a predictions file. With a `title`, progress is shown."""
        if self.adapter.task == "completion" and not dataset.instances:
            return []
        model, items = self.test(dataset)
        records: Predictions = []
        with explaining_unknown_classes(self.adapter, dataset, self.labels):
            for predictions in with_progress(predict_items(model, items), len(items), title, "item"):
                records += predictions
        # Negative numbers are neighbours, which nobody asked to have completed.
        return [each for each in records if _number(each) >= 0]


def _number(address: Mapping[str, Any]) -> int:
    return int(address.get("track_id", address.get("region", 0)))


def by_frame(dataset: Dataset, records: Predictions, min_score: float | None = None) -> list[list[Predicted]]:
    """List each frame's completions in the dataset's order, or its detections from best to `min_score`."""
    frames: list[list[Predicted]] = [[] for _ in dataset.frames]
    if dataset.instances:
        addresses = [dataset.address(each) for each in dataset.instances]
        amodal = {tuple(each[key] for key in addresses[0]): each["segmentation"] for each in records}
        for instance, address in zip(dataset.instances, addresses, strict=True):
            if (number := _number(address)) >= 0:
                frames[instance.frame].append(Predicted(number, amodal[*address.values()], instance.visible))
        return frames
    found = {frame.id: objects for frame, objects in zip(dataset.frames, frames, strict=True)}
    for each in sorted(records, key=lambda each: -each["score"]):
        if each["score"] >= (MIN_SCORE if min_score is None else min_score):
            objects, name = found[each["image_id"]], dataset.categories[each["category_id"]]
            masks = each["segmentation"], each.get("visible_segmentation")
            objects.append(Predicted(len(objects) + 1, *masks, name, each["score"]))
    return frames


def with_order(objects: list[Predicted]) -> list[Predicted]:
    """Fill in `layer` and `behind` for one frame's objects, if they have visible masks."""
    visible = [each.visible for each in objects if each.visible]
    if len(visible) < len(objects):
        return objects
    in_front = order_of(visible, [each.amodal for each in objects]) == 1
    layers, placed = np.full(len(objects), -1), np.zeros(len(objects), np.bool_)
    while not placed.all():
        # Next comes an object whose occluders are all placed; where they form a ring, the one with fewest.
        at = np.where(placed, len(objects), in_front[~placed].sum(axis=0)).argmin()
        layers[at], placed[at] = 1 + layers[in_front[:, at]].max(initial=-1), True
    numbers = np.array([each.number for each in objects])
    return [
        each._replace(layer=int(layers[at]), behind=tuple(numbers[in_front[:, at]].tolist()))
        for at, each in enumerate(objects)
    ]


def with_progress(
    items: Iterable[Item], total: int, title: str | None, unit: str = "frame"
) -> Iterator[Item]:
    """Yield `items`, with a progress bar if there are several and it has a title."""
    if not title or total < 2:
        yield from items
        return
    with progress(title, total, unit=unit) as bar:
        for item in items:
            yield item
            bar.update()
