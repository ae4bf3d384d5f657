"""What we know of each named dataset that is not generated: one YAML card in `configs/datasets/`."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from amodalbench.data.folders import SPLITS
from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput
from amodalbench.files import configs_dir, data_dir

CHECKPOINTS = "released-checkpoints"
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
    """One file or archive to fetch."""

    what: str
    url: str
    gives: tuple[str, ...]  # paths from the data folder; in an archive, each is found by its last name
    file: str = ""  # its name, if the address doesn't end in it
    size: int | None = None  # in bytes
    sha256: str | None = None
    git_blob: str | None = None  # git's own hash of a file in a repository, where no other is known
    by_hand: bool = False  # there is no address that a program can follow

    @property
    def name(self) -> str:
        return self.file or self.url.rpartition("/")[2]

    @property
    def present(self) -> bool:
        return all((data_dir() / path).exists() for path in self.gives)

    def serves(self, split: Split) -> bool:
        read = [Path(name) for name in (*split.annotations, *split.also, split.images) if name]
        return any(path.is_relative_to(given) for path in read for given in self.gives)


def describe_size(downloads: Sequence[Download]) -> str:
    known = sum(each.size or 0 for each in downloads)
    if not known:
        return "size not known"
    size = f"{known / 1e9:.1f} GB" if known >= 1e9 else f"{known / 1e6:.3g} MB"
    return size if all(each.size for each in downloads) else f"over {size}"


class Pasting(Struct, frozen=True, forbid_unknown_fields=True):
    count: int
    size: int
    seed: int
    sources: dict[str, str]  # COCO files with their images' folders; a photo comes from the first that has it
    photos: dict[str, list[int]]  # COCO's image ids, by the name of COCO's folder
    photo_url: str = ""  # where those folders are served

    @property
    def image_ids(self) -> set[int]:
        return {id_ for ids in self.photos.values() for id_ in ids}

    @property
    def present_sources(self) -> dict[str, str]:
        return {name: folder for name, folder in self.sources.items() if (data_dir() / name).exists()}

    def photo_downloads(self) -> Iterator[Download]:
        """Yield each photo by itself, since COCO's archives are 200 times as large as these photos."""
        for folder, ids in self.photos.items():
            for name in (f"{folder}/{id_:012}.jpg" for id_ in ids):
                yield Download("the listed photos", f"{self.photo_url}/{name}", (f"COCO/{name}",))


class Card(Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    description: str
    licence: str
    downloads: tuple[Download, ...] = ()
    splits: dict[str, Split] = {}
    counts_source: str = ""
    origin: str = ""  # where the files come from, if not from the set's authors
    labelled_by: str = ""
    sample_of: str = ""  # the official set, which a sample never stands in for
    pasting: Pasting | None = None

    def __post_init__(self) -> None:
        if self.pasting:
            self.splits.update(dict.fromkeys(SPLITS, Split(())))

    @property
    def nature(self) -> Literal["official", "sample", "pasted"]:
        return "pasted" if self.pasting else "sample" if self.sample_of else "official"

    def missing(self, split: str) -> list[Path]:
        """Return the absent files that scoring the split would read. Training takes the images too."""
        if self.pasting:
            return [] if self.pasting.present_sources else [data_dir() / next(iter(self.pasting.sources))]
        paths = (data_dir() / name for name in (*self.splits[split].annotations, *self.splits[split].also))
        return [path for path in paths if not path.exists()]

    def downloads_for(self, split: str = "") -> list[Download]:
        """Return the downloads that are still needed, for one split or for all."""
        if self.pasting:
            return [each for each in (*self.downloads, *self.pasting.photo_downloads()) if not each.present]
        others = [each for name, each in self.splits.items() if split and name != split]
        return [
            download
            for download in self.downloads
            if not download.present
            and not (any(map(download.serves, others)) and not download.serves(self.splits[split]))
        ]


def how_to_get(name: str) -> str:
    card = cards()[name]
    if not card.downloads:
        return f"{card.origin} Use the official set, `{card.sample_of}`, instead."
    return f"`amodalbench data download {name}` fetches it into {data_dir()}, which AMODALBENCH_DATA sets."


@cache
def cards() -> dict[str, Card]:
    paths = sorted((configs_dir() / "datasets").glob("*.yaml"), key=lambda path: path.stem)
    return {path.stem: msgspec.yaml.decode(path.read_bytes(), type=Card) for path in paths}


def download_card(name: str, split: str = "") -> Card:
    """Return the card of a dataset, or of the authors' checkpoints."""
    if name == CHECKPOINTS and not split:
        return msgspec.yaml.decode((configs_dir() / "checkpoints.yaml").read_bytes(), type=Card)
    if name not in cards():
        names = [name for name, card in cards().items() if card.downloads]
        raise BadInput(f"{name} can't be downloaded; choose from {', '.join([*names, CHECKPOINTS])}")
    if split:
        card_split(name, split)
    return cards()[name]


def card_split(name: str, split: str) -> Split:
    splits = cards()[name].splits
    if split not in splits:
        raise BadInput(f"{name} has no split {split!r}; it has {', '.join(splits)}")
    return splits[split]
