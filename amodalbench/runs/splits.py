"""The splits that a run reads, less the test scenes that its training must not see."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from amodalbench import catalog
from amodalbench.catalog import Source
from amodalbench.data.folders import locate, splits_of
from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput
from amodalbench.files import key_of
from amodalbench.plugins.inputs import files_of
from amodalbench.runs.leaks import leaked_frames
from amodalbench.runs.steps import Data, Step
from amodalbench.store.request import Request


@dataclass(frozen=True, eq=False)
class Split(Data):
    source: Source
    labels: str  # the fingerprint of its annotations
    content: str  # the fingerprint of what the step reads
    pixels: bool = False  # whether it reads the images
    left_out: frozenset[int] = frozenset()  # frames, by position
    left_out_key: str | None = None

    @property
    def covers(self) -> dict[str, Any]:
        return {"content": self.content, "left out": self.left_out_key}

    @property
    def name(self) -> str:
        return str(self.source)

    def load(self) -> Dataset:
        dataset = catalog.load(self.source)
        return dataset.subset(set(range(len(dataset.frames))) - self.left_out) if self.left_out else dataset


def split_of(step: Step) -> Split:
    """Return the split whose images the step reads, whatever made the labels."""
    split: Any = getattr(step.data, "images", step.data)
    return split


class Splits:
    """A request's splits. `known` fingerprints, from earlier records, stand in for files that are absent."""

    def __init__(self, request: Request, known: Mapping[str, str] | None) -> None:
        self.request, self.known = request, known
        self.fingerprints: dict[str, str] = {}
        self.test_source = _source(request.test, "test", request.tier, request.images)

    def test(self, inputs: Collection[str] = ()) -> Split:
        return self._split(self.test_source, inputs)

    def train(self, inputs: Collection[str]) -> Split:
        source = self._training_source()
        split, name = self._split(source, inputs), f"{source} less {self.test_source}"
        if self._is_absent(source) or self._is_absent(self.test_source):
            left_out, key = frozenset[int](), (self.known or {}).get(name)
        else:
            left_out = _leaks(source, self.test_source)
            key = key_of(sorted(left_out)) if left_out else None
        if key:
            self.fingerprints[name] = key
        return replace(split, left_out=left_out, left_out_key=key)

    def _split(self, source: Source, inputs: Collection[str]) -> Split:
        files, labels, known = files_of(inputs), str(source), self.known or {}
        name = f"{labels} with {' and '.join(files)}" if files else labels
        if self._is_absent(source):
            found = {each: known.get(each, f"absent: {each}") for each in (labels, name)}
        else:
            found = {labels: catalog.fingerprint(source), name: catalog.fingerprint(source, files)}
            if found[labels] == known.get(labels) and known.get(name, found[name]) != found[name]:
                # A machine may hold the annotations alone, which is enough to show a result.
                found[name] = found[name] if _has_images(source) else known[name]
        self.fingerprints |= found
        return Split(source, found[labels], found[name], "images" in files)

    def _is_absent(self, source: Source) -> bool:
        expected = self.known is not None and (str(source) in self.known or source.kind == "official")
        return expected and not catalog.available(source)

    def _training_source(self) -> Source:
        request, test = self.request, self.test_source
        if request.train:
            source = _source(request.train, "train", request.tier, request.train_images)
            if source.kind == test.kind == "path" and test.images and not _has_images(source):
                source = replace(source, images=test.images)
            return source
        if test.kind == "path" and "train" not in splits_of(Path(test.name)):
            raise BadInput(
                f"{request.method} needs training data, and {test.name} is a single split. "
                "Add --train DATASET (a name such as orbit-simple, or a file) or --weights FILE."
            )
        images = Path(request.train_images) if request.train_images else test.images
        return Source(test.name, "train", test.tier, images)


def is_one_split(first: Source, second: Source) -> bool:
    """Whether the user named one set of annotations twice."""
    if first.kind == second.kind == "path":
        one, other = (locate(Path(each.name), each.split) for each in (first, second))
        return one.resolve() == other.resolve() if Path(first.name).exists() else first.name == second.name
    return (first.name, first.split) == (second.name, second.split)


def _leaks(train: Source, test: Source) -> frozenset[int]:
    leaks = frozenset[int]() if is_one_split(train, test) else leaked_frames(train, test)
    if leaks and len(leaks) == len(catalog.load(train).frames):
        raise BadInput(
            f"nothing is left to train on: all {len(leaks):,} images of {train} have the photo or the masks "
            f"of one in {test}, or share a video with one. To train and test on the same images on purpose, "
            "name one file for both."
        )
    return leaks


def _source(text: str, split: str, tier: str, images: str | None) -> Source:
    source = Source.parse(text, split, tier, Path(images) if images else None)
    path = Path(source.name)
    if source.kind == "path" and source.name != text and path.exists() and not splits_of(path):
        raise BadInput(f"{path} is a single split, so it has no {source.split!r}; name that split's own file")
    return source


def _has_images(source: Source) -> bool:
    """Whether its images were named or lie in their usual place."""
    if source.images or not catalog.available(source):
        return bool(source.images)
    dataset = catalog.load(source)
    return any((dataset.root / frame.path).is_file() for frame in dataset.frames)
