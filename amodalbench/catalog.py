"""Find a dataset's annotations by what a user calls it: a generated set, an official one, or a path."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Literal, Self

from amodalbench import scenes
from amodalbench.data import digests, reading
from amodalbench.data.cards import Pasting, SplitCard, card_split, cards, how_to_get
from amodalbench.data.digests import image_digests as image_digests
from amodalbench.data.inspection import require_sound
from amodalbench.data.schema import SPLITS, Dataset
from amodalbench.errors import BadInput
from amodalbench.files import data_dir, key_of, stamps

Nature = Literal["generated", "pasted", "sample", "official", "own"]

_clearings = 0


@dataclass(frozen=True)
class Source:
    """A source names one split. A known name wins over a path of that spelling, which `./` reaches."""

    name: str
    split: str = "test"  # a path ignores it, unless it is a folder that holds splits
    tier: str = "mini"  # of generated sets
    images: Path | None = None  # where the images are, if not in their usual place

    @classmethod
    def parse(cls, text: str, split: str = "test", tier: str = "mini", images: Path | None = None) -> Self:
        """Parse `NAME` or `NAME:SPLIT`."""
        name, _, suffix = text.rpartition(":")
        if name and suffix in SPLITS and not Path(text).exists():
            return cls(name, suffix, tier, images)
        return cls(text, split, tier, images)

    @property
    def kind(self) -> str:
        """Say how it is found: `generated`, `official` (by its card) or `path`."""
        return "generated" if self.name in scenes.NAMES else "official" if self.name in cards() else "path"

    def __str__(self) -> str:
        whole = self.kind == "path" and not reading.splits_of(Path(self.name))
        return self.name if whole else f"{self.name}:{self.split}"


def known() -> dict[str, str]:
    """Return each named dataset's description."""
    return scenes.DESCRIPTIONS | {name: card.description for name, card in cards().items()}


def available(source: Source) -> bool:
    """Tell whether the annotations are there, or can be generated."""
    if source.kind == "generated":
        return source.split in SPLITS
    try:
        (_present if source.kind == "official" else _annotations)(source)
    except BadInput:
        return False
    return True


def has_images(source: Source) -> bool:
    """Tell whether its images were named or lie in their usual place."""
    if source.images or not available(source):
        return bool(source.images)
    dataset = load(source)
    return any((dataset.root / frame.path).is_file() for frame in dataset.frames)


def load(source: Source) -> Dataset:
    """Refuse labels that would give a wrong number. Callers share the result, so they must not change it."""
    paths = _annotations(source)
    return _read(source, paths, _stamps(paths))


def clear_caches() -> None:
    """Forget what was read from folders, whose files may have been replaced since. Each command starts so."""
    global _clearings
    _clearings += 1
    reading.parsed_split.cache_clear()


def _stamps(paths: tuple[Path, ...]) -> object:
    one_file = all(path.is_file() and path.suffix != ".pkl" for path in paths)
    return stamps(paths), None if one_file else _clearings


def nature(source: Source) -> Nature:
    """Say what its numbers are evidence of. It needs no files."""
    if source.kind == "official":
        return cards()[source.name].nature
    return "generated" if source.kind == "generated" else "own"


def count_mismatch(source: Source, dataset: Dataset | None = None) -> str:
    """Say how a split differs much from its card, if it does: "2 of its 1,223 images"."""
    if source.kind != "official":
        return ""
    if pasting := _pasting(source):
        return pasting.count_mismatch()
    return card_split(source.name, source.split).count_mismatch(dataset or load(source))


def fingerprint(source: Source, files: Sequence[str] = ()) -> str:
    """Hash the annotations, and these kinds of file (see `digests.paths_of`). Moving them changes nothing.

    A generated or pasted set has one value, which follows from how it is made.
    """
    if source.kind == "generated":
        key = scenes.identity(source.name, source.tier, source.split)
    elif pasting := _pasting(source):
        _present(source)
        key = key_of(pasting.identity(), source.split)
    else:
        key = key_of(_digests(paths := _annotations(source), _stamps(paths)))
        if source.kind == "official" and (only := card_split(source.name, source.split).only):
            key = key_of(key, only)
    if nature(source) in ("generated", "pasted") and not source.images:
        return key
    for kind in files:
        content = digests.files_key(load(source), kind)
        key = key_of(key, content) if kind == "images" else key_of(key, kind, content)
    return key


def require_known(source: Source) -> None:
    """Refuse a name or a split that no download would supply."""
    if source.kind == "official":
        card_split(source.name, source.split)
    elif source.kind == "path":
        _annotations(source)


def _pasting(source: Source) -> Pasting | None:
    return cards()[source.name].pasting if source.kind == "official" else None


def _present(source: Source) -> SplitCard:
    split = card_split(source.name, source.split)
    if missing := cards()[source.name].missing(source.split):
        raise BadInput(f"{source} needs {missing[0]}.\n{how_to_get(source.name)}")
    return split


def _annotations(source: Source) -> tuple[Path, ...]:
    if source.kind == "generated":
        return (scenes.generate(source.name, source.tier, source.split),)
    if source.kind == "official":
        split = _present(source)
        if pasting := _pasting(source):
            return (pasting.folder(source.name) / f"{source.split}.json",)
        return tuple(data_dir() / name for name in split.annotations)
    if not Path(source.name).exists():
        raise BadInput(f"{source.name} is not a file, a folder or a known dataset ({', '.join(known())})")
    return (reading.locate(Path(source.name), source.split),)


@lru_cache(maxsize=4)
def _read(source: Source, paths: tuple[Path, ...], stamp: object) -> Dataset:
    split = card_split(source.name, source.split) if source.kind == "official" else SplitCard(())
    images = source.images or (data_dir() / split.images if split.images else None)
    parts = [reading.read_dataset(path, images) for path in paths]
    dataset = reading.join(parts, str(source)) if len(parts) > 1 else parts[0]
    if only := split.only:
        names = (Path(frame.path).name for frame in dataset.frames)
        dataset = dataset.subset(at for at, name in enumerate(names) if fnmatchcase(name, only))
    if nature(source) not in ("generated", "pasted"):
        dataset.notes += require_sound(dataset, official=source.kind == "official")
    if differs := count_mismatch(source, dataset):
        dataset.notes.append(f"This is not {source} as published: it has {differs}.")
    dataset.name = str(source)
    return dataset


@lru_cache(maxsize=64)
def _digests(paths: tuple[Path, ...], stamp: object) -> list[str]:
    return [digest for path in paths for digest in reading.label_digests(path)]
