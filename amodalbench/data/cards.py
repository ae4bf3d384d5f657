"""Read the cards in `configs/datasets/`, which describe each named dataset that is not generated."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from amodalbench.data import digests
from amodalbench.data.formats.jsonfile import read_json
from amodalbench.data.reading import read_dataset
from amodalbench.data.schema import SPLITS, Dataset
from amodalbench.errors import BadInput
from amodalbench.files import configs_dir, data_dir, key_of, locking, stamps, work_dir, write_atomic

CHECKPOINTS = "released-checkpoints"
TOLERANCE = 0.02  # of a count: the sources of the counts disagree a little among themselves


class SplitCard(Struct, frozen=True, forbid_unknown_fields=True):
    """Paths start from the data folder."""

    annotations: tuple[str, ...]  # files that are read as one set, or a video set's folder
    images: str | None = None  # video sets find their own
    also: tuple[str, ...] = ()  # what else the reader opens
    only: str | None = None  # a shell pattern: the split is the images with such a file name
    photos: Literal[0] | None = None  # 0 if the images don't come with it
    counts: dict[str, int] = {}  # of `images` and `instances`, where a source gives them
    at_least: dict[str, int] = {}  # where none does: fewer than this can only be an excerpt

    def count_mismatch(self, dataset: Dataset) -> str:
        found = dataset.counts
        for what, count in self.counts.items():
            if found[what] < (1 - TOLERANCE) * count:
                return f"{found[what]:,} of its {count:,} {what}"
            if found[what] > (1 + TOLERANCE) * count:
                return f"{found[what]:,} {what} in place of its {count:,}"
        for what, count in self.at_least.items():
            if found[what] < count:
                return f"only {found[what]:,} of its {what}"
        if len(dataset.unusable) > TOLERANCE * found["instances"] and (self.counts or self.at_least):
            return f"{len(dataset.unusable):,} unusable labels"
        return ""


class Download(Struct, frozen=True, forbid_unknown_fields=True):
    """A download is one file or archive."""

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

    def serves(self, split: SplitCard) -> bool:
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

    def identity(self) -> str:
        """Hash all that decides the pictures, without making them."""
        from amodalbench.data.pasting import VERSION  # other sets don't wait for the image libraries

        photos = self._source()
        labels = [(each.frame, each.category_id, each.crowd, each.amodal) for each in photos.instances]
        return key_of(VERSION, self.count, self.size, self.seed, labels, digests.files_key(photos, "images"))

    def folder(self, name: str) -> Path:
        """Return the folder of splits, which is made on first use. It exists only once it is whole."""
        from amodalbench.data.pasting import make_pasted

        out = work_dir() / "pasted" / f"{name}-2-{self.identity()}"  # folders without the 2 name no sources
        with locking(out.with_suffix(".lock"), f"paste {name}"):
            if not out.exists():
                print(f"Pasting the {self.count:,} pictures of {name}", file=sys.stderr)
                shutil.rmtree(draft := out.with_suffix(".partial"), ignore_errors=True)  # of a killed process
                make_pasted(self._source(), draft, self.count, self.size, self.seed)
                draft.rename(out)
        return out

    def count_mismatch(self) -> str:
        found, listed = len(self._source().frames), len(self.image_ids)
        enough = found >= (1 - TOLERANCE) * listed
        return "" if enough else f"{found:,} source photos in place of its {listed:,}"

    def _source(self) -> Dataset:
        """Return the listed photos with their objects, in the order of their ids wherever they come from."""
        sources = self.present_sources
        key = key_of(sources, stamps([data_dir() / name for name in sources]), self.photos)
        if not (excerpt := work_dir() / "cache" / f"coco-excerpt-{key}.json").exists():
            write_atomic(excerpt, _excerpt(sources, self.image_ids))
        return _read_excerpt(excerpt)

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
    splits: dict[str, SplitCard] = {}
    counts_source: str = ""
    origin: str = ""  # where the files come from, if not from the set's authors
    labelled_by: str = ""
    sample_of: str = ""  # the official set, which a sample never stands in for
    pasting: Pasting | None = None

    def __post_init__(self) -> None:
        if self.pasting:
            self.splits.update(dict.fromkeys(SPLITS, SplitCard(())))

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
        absent = [each for each in self.downloads if not each.present]
        users = {each: [name for name, it in self.splits.items() if each.serves(it)] for each in absent}
        return [each for each in absent if not split or not users[each] or split in users[each]]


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


def card_split(name: str, split: str) -> SplitCard:
    splits = cards()[name].splits
    if split not in splits:
        raise BadInput(f"{name} has no split {split!r}; it has {', '.join(splits)}")
    return splits[split]


class _CocoFile(msgspec.Struct):
    """Its entries are left unparsed, since few of COCO's 900,000 objects are wanted."""

    images: list[msgspec.Raw]
    annotations: list[msgspec.Raw]
    categories: msgspec.Raw


class _Entry(msgspec.Struct):
    id: int
    image_id: int = 0


def _excerpt(sources: dict[str, str], wanted: set[int]) -> bytes:
    """Write one COCO file of the wanted photos, whose names start from the data folder."""
    entry = msgspec.json.Decoder(_Entry).decode
    images: dict[int, dict[str, Any]] = {}
    annotations: list[msgspec.Raw] = []
    for name, images_folder in sources.items():
        file = read_json(data_dir() / name, _CocoFile)
        here = wanted - images.keys()
        for image in (msgspec.json.decode(each) for each in file.images if entry(each).id in here):
            images[image["id"]] = image | {"file_name": f"{images_folder}/{image['file_name']}"}
        annotations += [each for each in file.annotations if entry(each).image_id in here]
    annotations.sort(key=lambda each: (entry(each).image_id, entry(each).id))
    by_id = [images[id_] for id_ in sorted(images)]
    return msgspec.json.encode({"images": by_id, "annotations": annotations, "categories": file.categories})


@lru_cache(maxsize=1)
def _read_excerpt(excerpt: Path) -> Dataset:
    return read_dataset(excerpt, data_dir())
