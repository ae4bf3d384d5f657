"""These adapters put rules, networks and mask heads on the completion task."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn
from torch.nn import functional as F

from amodalbench.data.schema import Dataset, Id, Instance
from amodalbench.engine import Items, Samples
from amodalbench.engine.processes import loader_workers
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.patch import doubled
from amodalbench.nn.fpn import CropEncoder
from amodalbench.plugins.completion import CompletionNetwork, Rule, Tensors, batched, overrides
from amodalbench.plugins.detection import MaskHead
from amodalbench.plugins.inputs import INPUTS
from amodalbench.settings import Backbone, Crop, Inference, Schedule, Section, Shapes
from amodalbench.tasks.adapter import PROBES, Adapter, Classes, HeadAdapter, Labels, Region, source_masks
from amodalbench.tasks.completion.caches import DiskCache, FeatureCache
from amodalbench.tasks.completion.model import CompletionModel, Post, TestScenes, takes_batches
from amodalbench.tasks.completion.samples import TrackReader, TrainingClips

MOST_THREADS = 4  # by default; more would wait for Python's lock
FRAMES_AT_ONCE = 32  # that a mask head encodes at test time
MASKS = ("amodal", "visible")  # whatever else a network returns is its own affair, and may be no tensor


class CompletionSettings(Section, frozen=True, kw_only=True):
    model: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies empty defaults
    crop: Crop = Crop()
    backbone: Backbone = Backbone()
    train: Schedule = Schedule()
    prior: Schedule = Schedule()
    post: Annotated[Post, Shapes.PREDICTION] = "none"
    test: Inference = Inference()


class CompletionAdapter(Adapter):
    task = "completion"
    Settings = CompletionSettings

    @property
    def start(self) -> str | None:
        return None if "backbone" in self.unused_settings() else self.settings.backbone.pretrained

    def origins(self, dataset: Dataset | None = None) -> dict[str, str]:
        names = self.inputs | ({"visible_mask"} if self.settings.post == "true-visible" else set())
        return {name: INPUTS[name].origin(dataset) for name in sorted(names)}

    def unused_settings(self) -> set[str]:
        read = {
            "backbone": self.asks_for("backbone"),
            "crop": self.kind is not Rule or self.asks_for("crop"),
            "crop.augment": self.trains,
            "crop.antialias": "rgb" in self.inputs,
            "test.batch_size": takes_batches(self.method),
        }
        return super().unused_settings() | {key for key, is_read in read.items() if not is_read}

    def build(self, category_ids: list[Id]) -> nn.Module:
        settings = self.settings
        method = self._completer(len(category_ids))
        if overrides(method, "encode_frame") and "rgb" not in self.inputs:
            raise BadInput(f"{self.name} has `encode_frame`, so it must list `rgb` in its inputs")
        return CompletionModel(method, settings.crop, settings.post, settings.test.batch_size, category_ids)

    def _completer(self, num_classes: int) -> Any:
        return self.build_method(num_classes)

    def arguments(self) -> dict[str, Any]:
        return {"crop": self.settings.crop, "backbone": self.settings.backbone}

    def test(self, model: Any, dataset: Dataset, labels: Labels) -> tuple[nn.Module, Items]:
        # One past the last label, which no class of the training set has.
        labels = {id_: labels.get(id_, len(model.category_ids)) for id_ in dataset.categories}
        reader = TrackReader(dataset, self.inputs, labels)
        if (workers := self.settings.test.workers) is None:
            workers = min(max(loader_workers(), 1), MOST_THREADS)
        return model, TestScenes(reader, model.method, model.crop, workers)


class RuleAdapter(CompletionAdapter):
    kind = Rule
    trained = False


class NetworkAdapter(CompletionAdapter):
    kind: ClassVar[Any] = CompletionNetwork

    def samples(self, model: Any, dataset: Dataset) -> tuple[Samples, Schedule]:
        schedule, crop = self.settings.train, self.settings.crop
        if "amodal" not in model.method.targets:
            dataset = dataset.as_modal()
        clips = TrainingClips(TrackReader(dataset, self.inputs, dataset.labels), model.method, crop)
        if clips.encodes:
            model.training_features = FeatureCache(model.method, clips.reader.cache, DiskCache.temporary())
        # On stills a video method gets more clips, so that a batch holds as many frames as on video.
        return clips, replace(schedule, batch_size=schedule.batch_size * (crop.frames // clips.frames))

    def load_foreign(self, path: Path, dataset: Dataset) -> tuple[nn.Module, Classes]:
        return self.build_from_file(dataset.category_ids, path), dataset.classes

    def probe(self, model: Any, dataset: Dataset, rng: np.random.Generator) -> dict[str, Tensor]:
        """Return logits at random places in one clip."""
        samples = self.samples(model, dataset)[0]
        clip = model.training_clip(samples.collate([samples.draw(0, rng)])[0])
        outputs = model.method.infer(clip, MASKS)
        places = torch.from_numpy(rng.random(2 * PROBES))
        logits = {name: outputs[name].flatten() for name in MASKS if name in outputs}
        return {name: each[(places * len(each)).long()] for name, each in logits.items()}


class HeadOnCropsAdapter(HeadAdapter, NetworkAdapter):
    route = "crops"
    load_foreign = Adapter.load_foreign
    inputs = frozenset({"rgb", "visible_box"})

    @property
    def features(self) -> tuple[int, int]:
        crop = self.settings.crop
        if crop.mask_size % 4 or crop.aspect != 1:
            raise BadInput("a mask head needs square crops, and a crop.mask_size that is a multiple of 4")
        return self.settings.backbone.channels, crop.mask_size // 2

    def unused_settings(self) -> set[str]:
        return super().unused_settings() - {"backbone", "test.batch_size"}  # `HeadOnCrops` reads both

    def region_of(self, dataset: Dataset, instance: Instance) -> Region:
        if not instance.visible or not rle.area(instance.visible):
            return None
        return doubled(rle.box(instance.visible), *instance.visible["size"]), 0

    def _completer(self, num_classes: int) -> Any:
        return HeadOnCrops(self.build_method(1), self.settings.backbone, self.features[1])


class HeadOnCrops(CompletionNetwork):
    """Runs a mask head on the doubled visible box, frame by frame. It sees no amodal box and no class."""

    def __init__(self, head: MaskHead, backbone: Backbone, roi_size: int) -> None:
        super().__init__()
        self.encoder, self.head, self.roi_size = CropEncoder(backbone), head, roi_size
        self.info = head.info  # type: ignore[misc]
        self.targets = source_masks(head.targets)

    def load_pretrained(self) -> None:
        self.encoder.load_pretrained()
        self.head.load_pretrained()

    def regions(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        """Map crops (N, 3, S, S) to features (N, C, roi_size, roi_size) and zero labels (N,)."""
        features = self.encoder(rgb)
        if features.shape[-2:] != (self.roi_size, self.roi_size):
            features = F.interpolate(features, self.roi_size, mode="bilinear")
        return features, torch.zeros(len(rgb), dtype=torch.long, device=rgb.device)

    def forward(self, clip: Tensors) -> Tensors:
        logits = self.head(*self.regions(clip["rgb"].flatten(0, 1)))
        return {name: value.unflatten(0, clip["rgb"].shape[:2]) for name, value in logits.items()}

    def loss(self, clip: Tensors, targets: Tensors) -> Tensors:
        labelled = targets["labelled"]
        truth = {name: targets[name][labelled] for name in self.targets}
        if "invisible" in self.head.targets:
            truth["invisible"] = (truth["amodal"] != truth["visible"]).float()
        return self.head.loss(*self.regions(clip["rgb"][labelled]), truth)

    @batched
    def infer(self, clip: Tensors, wanted: Sequence[str]) -> Tensors:
        parts = [self({"rgb": rgb}) for rgb in clip["rgb"].split(FRAMES_AT_ONCE, dim=1)]
        return {name: torch.cat([part[name] for part in parts], dim=1) for name in parts[0] if name in wanted}
