"""Define what one split of a generated set consists of, and the key that names it."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from amodalbench.data.schema import SPLITS
from amodalbench.errors import BadInput
from amodalbench.files import configs_dir, key_of, read_yaml
from amodalbench.settings import Amount, Count, Section, Share

# Raise it with any change that alters a pixel or a label: caches and records are keyed on it.
VERSION = 1

# A set's position here is part of its scenes' seeds, so a new one goes last.
DESCRIPTIONS = {
    "orbit-simple": "regular shapes packed together, orbiting camera",
    "orbit-complex": "textured composite shapes, lower orbiting camera",
    "street": "vehicles and people along a road, sparse training labels",
    "tabletop": "stills of products piled under an overhead camera",
}
NAMES = tuple(DESCRIPTIONS)

Side = Annotated[int, Meta(ge=16, le=2048)]


class Recipe(Section, frozen=True, kw_only=True):
    """A recipe holds everything that decides the content of one split."""

    name: str
    split: str
    scenes: Count  # in the file, one count for each split
    height: Side
    width: Side
    frames: Count  # 1 makes stills, without tracks or flow
    objects: tuple[Count, Count]  # the fewest and the most in a scene
    spread: Amount  # the radius of the group, or the length of the road in use, in scene units
    step: Amount = 0.0  # the camera's motion per frame: degrees of orbit, or metres of road
    labelled: Share = 1.0  # the share of a training video's frames that have amodal labels
    min_visible: Share = 0.0  # a scene that shows less of some object is drawn again
    seed: Annotated[int, Meta(ge=0)] = 0

    def __post_init__(self) -> None:
        if self.objects[0] > self.objects[1]:
            raise ValueError("`objects` gives the fewest first, then the most")


def _sets() -> dict[str, Any]:
    return read_yaml(configs_dir() / "scenes.yaml")


def read_recipe(name: str, tier: str, split: str) -> Recipe:
    if name not in NAMES:
        raise BadInput(f"There is no generated set {name!r}. Choose from {', '.join(NAMES)}.")
    tiers = dict(_sets()[name])
    shared = tiers.pop("all")
    for what, asked, known in (("tier", tier, tiers), ("split", split, SPLITS)):
        if asked not in known:
            raise BadInput(f"{name} has no {what} {asked!r}. Choose from {', '.join(known)}.")
    values = shared | tiers[tier] | {"name": name, "split": split}
    values["scenes"] = counts.get(split) if isinstance(counts := values.get("scenes"), dict) else None
    try:
        return msgspec.convert(values, Recipe)
    except msgspec.ValidationError as error:
        raise BadInput(f"{configs_dir() / 'scenes.yaml'}: {name}, {tier}, {split}: {error}") from None


def identity(name: str, tier: str, split: str) -> str:
    """Return a key for the split's content, without generating it."""
    return key_of(VERSION, msgspec.to_builtins(read_recipe(name, tier, split)))
