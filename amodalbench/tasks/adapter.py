"""An adapter puts one kind of method on one task. No step of a run asks what kind a method is."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from amodalbench.data.schema import Dataset, Id, Instance
from amodalbench.engine import Items, Samples
from amodalbench.engine.checkpoint import freeze, frozen_parts, load_state
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.patch import crop_mask
from amodalbench.nn.pretrained import read_weights
from amodalbench.plugins.detection import MaskHead
from amodalbench.plugins.info import Method, Pretrained, Task, is_built_in
from amodalbench.settings import Schedule, Section

Labels = Mapping[Id, int]
"""The label by which a model knows each of a dataset's category ids."""

WeightsFrom = Literal["run", "our file", "foreign file"]
"""Whether a run makes its own weights, or is given a file that amodalbench or someone else wrote."""

Classes = list[tuple[Id, str]]
"""A model's classes by label, each as an id and a name."""

Region = tuple[rle.Box, int] | None
PROBES = 6
MOST_SHAPES = 200_000  # twice KINS; a video set has millions of near copies


@dataclass(frozen=True)
class Adapter:
    """Holds a method with its resolved settings, which is all that it takes to build, train and test a model.

    A model has `load_pretrained()`, `forward(batch) -> losses`, and what `predict_items` calls.
    """

    method: type[Method]
    settings: Any  # a `Settings`
    weights_from: WeightsFrom = "run"

    kind: ClassVar[type[Method]]
    task: ClassVar[Task]
    Settings: ClassVar[type[Section]]  # it has `model`, the method's options, and `train`
    route: ClassVar[str] = "direct"
    # Raise it when a change to the adapter or its model alters what the same settings train or predict.
    version: ClassVar[int] = 1
    config_group: ClassVar[str | None] = None  # the key of config files that narrows to this kind

    @property
    def name(self) -> str:
        return self.method.info.name

    @property
    def trained(self) -> bool:
        return self.method.trained_for(self.settings.model)

    @property
    def pretrained(self) -> Pretrained | None:
        return self.method.pretrained_for(self.settings.model)

    @property
    def start(self) -> str | None:
        """Name the hub model or file that the harness starts the backbone from, if any."""
        return None

    @property
    def inputs(self) -> frozenset[str]:
        """Name what the method itself receives at test time."""
        return frozenset(self.method.inputs_for(self.settings.model))

    @property
    def uses_classes(self) -> bool:
        return "category" in self.inputs

    def origins(self, dataset: Dataset | None = None) -> dict[str, str]:
        """Map each input to `true`, `estimated`, `default` or `zero`. It is blank if `dataset` must tell."""
        return dict.fromkeys(sorted(self.inputs), "true")

    @property
    def trains(self) -> bool:
        """Say whether this run trains the model, which given weights spare."""
        return self.trained and self.weights_from == "run"

    @property
    def has_prior(self) -> bool:
        return False

    def unused_settings(self) -> set[str]:
        """Return the dotted keys, or whole sections, that this run never reads.

        They stay out of its keys, `--set` refuses them, and a dry run does not list them.
        """
        if not self.trains:
            return {"train", "prior"}
        prior = _unused_in("prior", self.settings.prior) if self.has_prior else {"prior"}
        return _unused_in("train", self.settings.train) | prior

    def build_method(self, num_classes: int) -> Any:
        """Build the plugin alone, with its options and whichever of the harness's arguments it names."""
        offered = {"num_classes": num_classes, **self.arguments()}
        asked = {key: value for key, value in offered.items() if self.asks_for(key)}
        try:
            return self.method(**self.settings.model, **asked)
        except ValueError as error:
            raise BadInput(f"settings of {self.name}: {error}") from error

    def arguments(self) -> dict[str, Any]:
        """Return the constructor's arguments that the harness offers to this kind of method."""
        return {}

    def build(self, category_ids: list[Id]) -> nn.Module:
        """Build the model with fresh weights. Label i stands for `category_ids[i]`."""
        raise NotImplementedError

    def samples(self, model: Any, dataset: Dataset) -> tuple[Samples, Schedule]:
        raise NotImplementedError

    def test(self, model: Any, dataset: Dataset, labels: Labels) -> tuple[nn.Module, Items]:
        """Return the model as it predicts `dataset`, and its items. `labels` lacks unknown classes."""
        raise NotImplementedError

    @classmethod
    def foreign_settings(cls, method: type[Method], path: Path) -> dict[str, Any]:
        """Return the dotted settings that someone else's weights file needs."""
        return {}

    def own_classes(self, path: Path | None) -> Classes | None:
        """List each label's id and name in foreign or pretrained weights. Return None if the data decides."""
        return None

    def load_foreign(self, path: Path, dataset: Dataset) -> tuple[nn.Module, Classes]:
        """Return the model with someone else's weights, and each label's class id and name."""
        raise BadInput(
            f"{path} was not trained by amodalbench, and {self.name} takes no other {self.task} weights"
        )

    def build_from_file(self, category_ids: list[Id], path: Path) -> nn.Module:
        """Build the model, and give the method someone else's state dict, which may lack its frozen parts."""
        model = self.build(category_ids)
        method = self.plugin(model)
        if frozen_parts(method):
            method.load_pretrained()
        load_state(method, method.convert_checkpoint(read_weights(str(path))), path)
        freeze(model)
        return model

    def probe(self, model: Any, dataset: Dataset, rng: np.random.Generator) -> dict[str, Tensor]:
        """Return a few raw outputs on fixed input, for the gate."""
        return {}

    def plugin(self, model: nn.Module) -> Any:
        """Find the method's own instance within `build`'s result."""
        return next(each for each in model.modules() if isinstance(each, self.method))

    def asks_for(self, argument: str) -> bool:
        return argument in inspect.signature(self.method).parameters


def _unused_in(section: str, schedule: Schedule) -> set[str]:
    decay = schedule.lr_decay
    read = {
        "steps": not schedule.epochs,
        "momentum": schedule.optimizer == "sgd",
        "warmup_factor": schedule.warmup_steps,
        "milestones": decay == "milestones",
        "gamma": decay in ("milestones", "epochs"),
        "gamma_epochs": decay == "epochs",
        **dict.fromkeys(("start", "scenes", "validations", "val_frames"), section == "train"),
    }
    return {f"{section}.{field}" for field, is_read in read.items() if not is_read}


def source_masks(targets: Sequence[str]) -> tuple[str, ...]:
    """Name the masks that these targets are cut from, `amodal` first. `invisible` is derived afterwards."""
    return tuple(sorted({"amodal", *("visible" if name == "invisible" else name for name in targets)}))


class HeadAdapter(Adapter):
    kind = MaskHead
    config_group = "heads"

    @property
    def features(self) -> tuple[int, int]:
        """Return C and S of a region's features."""
        raise NotImplementedError

    def region_of(self, dataset: Dataset, instance: Instance) -> Region:
        """Return the window and the label by which the head sees an object, or None if it can't."""
        raise NotImplementedError

    def arguments(self) -> dict[str, Any]:
        return dict(zip(("in_channels", "roi_size"), self.features, strict=True))

    @property
    def has_prior(self) -> bool:
        """Answer without building the head. A built-in one declares its prior, and any other may have one."""
        if not is_built_in(self.method):
            return True
        classes = (each for each in self.method.__mro__ if each is not MaskHead)
        return any("prior" in inspect.get_annotations(each) for each in classes)


class PriorShapes:
    """Holds amodal masks (N, M, M) and labels (N,), cut as the head sees them, for its `prior`."""

    def __init__(self, adapter: HeadAdapter, dataset: Dataset) -> None:
        masks, labels, size = [], [], 2 * adapter.features[1]
        for instance in dataset.instances[:: 1 + len(dataset.instances) // MOST_SHAPES]:
            if instance.amodal and not instance.crowd and (region := adapter.region_of(dataset, instance)):
                window, label = region
                masks.append(crop_mask(rle.decode(instance.amodal), window, (size, size)))
                labels.append(label)
        if not masks:
            raise BadInput(f"{dataset.name}: a shape prior needs amodal masks, and there are none")
        self.masks, self.labels = torch.from_numpy(np.stack(masks)).float(), torch.tensor(labels)

    def __len__(self) -> int:
        return len(self.labels)

    def draw(self, index: int, rng: np.random.Generator) -> int:
        return index

    def collate(self, items: list[int]) -> list[Tensor]:
        return [self.masks[items], self.labels[items]]
