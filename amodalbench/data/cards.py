"""What we know of each named dataset that is not generated: one YAML card in `configs/datasets/`."""

from functools import cache
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from amodalbench.data.folders import SPLITS
from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput
from amodalbench.files import configs_dir, data_dir

TOLERANCE = 0.02  # of a count: the sources of the counts disagree a little among themselves


class Split(Struct, frozen=True, forbid_unknown_fields=True):
    """Paths start from the data folder."""

    annotations: tuple[str, ...]  # files that are read as one set, or a video set's folder
    images: str | None = None  # video sets find their own
    also: tuple[str, ...] = ()  # what else the reader opens
    only: str | None = None  # a shell pattern: the split is the images with such a file name
    photos: int | None = None  # how many of the images come with it, if not all
    counts: dict[str, int] = {}  # of `images` and `instances`, where a source gives them
    at_least: dict[str, int] = {}  # where none does: fewer than this can only be an excerpt

    @property
    def needs(self) -> list[Path]:
        """What scoring takes. Training takes the images too."""
        return [data_dir() / name for name in (*self.annotations, *self.also)]

    def count_mismatch(self, dataset: Dataset) -> str:
        if not self.counts and not self.at_least:
            return ""
        found = dataset.counts
        for what, count in self.counts.items():
            if found[what] < (1 - TOLERANCE) * count:
                return f"{found[what]:,} of its {count:,} {what}"
            if found[what] > (1 + TOLERANCE) * count:
                return f"{found[what]:,} {what} in place of its {count:,}"
        for what, count in self.at_least.items():
            if found[what] < count:
                return f"only {found[what]:,} of its {what}"
        if len(dataset.unusable) > TOLERANCE * found["instances"]:
            return f"{len(dataset.unusable):,} unusable labels"
        return ""


class Download(Struct, frozen=True, forbid_unknown_fields=True):
    what: str
    url: str


class Pasting(Struct, frozen=True, forbid_unknown_fields=True):
    sources: dict[str, str]  # each modal annotation file, and its images' folder
    photos: int  # how many they hold, less those `without`
    count: int
    size: int
    seed: int
    without: tuple[str, ...] = ()  # photos that are not used, by file name


class Card(Struct, frozen=True, forbid_unknown_fields=True):
    description: str
    licence: str
    downloads: tuple[Download, ...]
    splits: dict[str, Split] = {}
    counts_source: str = ""
    origin: str = ""  # where the files come from, if not from the set's authors
    labelled_by: str = ""
    sample_of: str = ""  # the official set, which a sample never stands in for
    pasting: Pasting | None = None

    def __post_init__(self) -> None:
        if self.pasting:  # every split is made from the same files
            needs = Split(tuple(self.pasting.sources), also=tuple(self.pasting.sources.values()))
            self.splits.update(dict.fromkeys(SPLITS, needs))

    @property
    def nature(self) -> Literal["official", "sample", "pasted"]:
        return "pasted" if self.pasting else "sample" if self.sample_of else "official"

    def instructions(self) -> str:
        """What to download and where to put it."""
        names = [
            name for split in self.splits.values() for name in (*split.annotations, *split.also, split.images)
        ]
        return "\n".join(
            [
                *([self.origin] if self.origin else []),
                "Download:",
                *(f"  {download.what}: {download.url}" for download in self.downloads),
                f"Unpack so that these are in {data_dir()} (AMODALBENCH_DATA names another folder):",
                *(f"  {name}" for name in dict.fromkeys(names) if name),
                f"Licence: {self.licence}",
                *([f"The official set is `{self.sample_of}`."] if self.sample_of else []),
            ]
        )


@cache
def cards() -> dict[str, Card]:
    paths = sorted((configs_dir() / "datasets").glob("*.yaml"), key=lambda path: path.stem)
    return {path.stem: msgspec.yaml.decode(path.read_bytes(), type=Card) for path in paths}


def card_split(name: str, split: str) -> Split:
    splits = cards()[name].splits
    if split not in splits:
        raise BadInput(f"{name} has no split {split!r}; it has {', '.join(splits)}")
    return splits[split]
