"""From what a user calls a dataset (a generated set, an official one, or a path) to its annotations."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from amodalbench import scenes
from amodalbench.data import folders
from amodalbench.data.cards import card_split, cards
from amodalbench.data.reading import join, read_dataset
from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput
from amodalbench.files import data_dir, file_digest, key_of, work_dir, write_atomic


@dataclass(frozen=True)
class Source:
    """One split. A known name wins over a path of that spelling, which `./` reaches."""

    name: str
    split: str = "test"  # a path ignores it, unless it is a folder that holds splits
    tier: str = "mini"  # of generated sets
    images: Path | None = None  # where the images are, if not in their usual place

    @classmethod
    def parse(
        cls, text: str, split: str = "test", tier: str = "mini", images: Path | None = None
    ) -> "Source":
        """`NAME` or `NAME:SPLIT`."""
        name, _, suffix = text.rpartition(":")
        if name and suffix in folders.SPLITS and not Path(text).exists():
            return cls(name, suffix, tier, images)
        return cls(text, split, tier, images)

    @property
    def kind(self) -> str:
        return "generated" if self.name in scenes.NAMES else "official" if self.name in cards() else "path"

    def __str__(self) -> str:
        whole = self.kind == "path" and not folders.splits_of(Path(self.name))
        return self.name if whole else f"{self.name}:{self.split}"


class Known(NamedTuple):
    name: str
    kind: str  # generated or official
    description: str
    present: bool  # a generated set always is: it is made on first use


def known() -> list[Known]:
    generated = [Known(name, "generated", scenes.DESCRIPTIONS[name], True) for name in scenes.NAMES]
    return generated + [
        Known(name, "official", card.description, available(Source(name))) for name, card in cards().items()
    ]


def available(source: Source) -> bool:
    """Whether the annotations are there, or can be generated."""
    if source.kind == "generated":
        return source.split in folders.SPLITS
    try:
        _annotations(source)
    except BadInput:
        return False
    return True


def load(source: Source) -> Dataset:
    """Callers share the result, so they must not change it."""
    paths = _annotations(source)
    images = source.images
    if source.kind == "official" and images is None:
        usual = card_split(source.name, source.split).images
        images = data_dir() / usual if usual else None
    name = str(source)
    return _read(name, paths, images, _stamp(paths))


def fingerprint(source: Source) -> str:
    """Changes with the content, and stays when the files move."""
    if source.kind == "generated":
        annotations = scenes.identity(source.name, source.tier, source.split)
    else:
        annotations = key_of(_digests(paths := _annotations(source), _stamp(paths)))
    # A known name says which pixels are meant, but users retouch and swap their own images.
    own_images = source.kind == "path" or source.images
    return key_of(annotations, _images_digest(load(source))) if own_images else annotations


def _images_digest(dataset: Dataset) -> str:
    """Reading every image is slow, so the answer is kept until one of them is touched."""
    images = tuple(path for frame in dataset.frames if (path := dataset.root / frame.path).is_file())
    kept = work_dir() / "cache" / f"images-{key_of(list(map(str, _stamp(images))))}.txt"
    if not kept.exists():
        write_atomic(kept, key_of([file_digest(image) for image in images]).encode())
    return kept.read_text()


def require_known(source: Source) -> None:
    """Refuse a name or a split that no download would supply."""
    if source.kind == "official":
        card_split(source.name, source.split)
    elif source.kind == "path":
        _annotations(source)


def _annotations(source: Source) -> tuple[Path, ...]:
    if source.kind == "generated":
        return (scenes.generate(source.name, source.tier, source.split),)
    if source.kind == "official":
        split = card_split(source.name, source.split)
        if missing := [path for path in split.needs if not path.exists()]:
            raise BadInput(f"{source} needs {missing[0]}.\n{cards()[source.name].instructions()}")
        return tuple(data_dir() / name for name in split.annotations)
    if not Path(source.name).exists():
        names = ", ".join([*scenes.NAMES, *cards()])
        raise BadInput(f"{source.name} is not a file, a folder or a known dataset ({names})")
    return (folders.locate(Path(source.name), source.split),)


def _stamp(paths: tuple[Path, ...]) -> tuple[object, ...]:
    """What tells the memos below that a name now means other content."""
    return tuple((path.absolute(), path.stat().st_mtime_ns, path.stat().st_size) for path in paths)


@lru_cache(maxsize=4)
def _read(name: str, paths: tuple[Path, ...], images: Path | None, stamp: object) -> Dataset:
    parts = [read_dataset(path, images) for path in paths]
    return join(parts, name) if len(parts) > 1 else replace(parts[0], name=name)


@lru_cache(maxsize=64)
def _digests(paths: tuple[Path, ...], stamp: object) -> list[str]:
    return [file_digest(file) for path in paths for file in folders.content_files(path)]
