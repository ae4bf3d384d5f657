"""Define what one split of a generated set consists of, and the key that names it."""

from functools import cache
from typing import Annotated, Any

import msgspec
import yaml
from msgspec import Meta

from amodalbench.errors import BadInput
from amodalbench.files import configs_dir, key_of
from amodalbench.settings import Amount, Count, Section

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
SPLITS = ("train", "val", "test")

Share = Annotated[float, Meta(ge=0, le=1)]
Side = Annotated[int, Meta(ge=16, le=2048)]


class Recipe(Section, frozen=True, kw_only=True):
    """Everything that decides the content of one split."""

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


@cache
def _sets() -> dict[str, Any]:
    return yaml.safe_load((configs_dir() / "scenes.yaml").read_bytes())


def read_recipe(name: str, tier: str, split: str) -> Recipe:
    if name not in NAMES:
        raise BadInput(f"There is no generated set {name!r}. Choose from {', '.join(NAMES)}.")
    tiers = dict(_sets()[name])
    shared = tiers.pop("all")
    if tier not in tiers:
        raise BadInput(f"{name} has no tier {tier!r}. Choose from {', '.join(tiers)}.")
    if split not in SPLITS:
        raise BadInput(f"{name} has no split {split!r}. Choose from {', '.join(SPLITS)}.")
    values = shared | tiers[tier] | {"name": name, "split": split}
    where = f"{configs_dir() / 'scenes.yaml'}: {name}, {tier}"
    try:
        counts = msgspec.convert(values.get("scenes"), dict[str, int])
    except msgspec.ValidationError as error:
        raise BadInput(f"{where}: `scenes` needs a count for each split: {error}") from None
    try:
        recipe = msgspec.convert(values | {"scenes": counts.get(split)}, Recipe)
    except msgspec.ValidationError as error:
        raise BadInput(f"{where}: {error}") from None
    if recipe.objects[0] > recipe.objects[1]:
        raise BadInput(f"{where}: `objects` gives the fewest first, then the most")
    return recipe


def identity(name: str, tier: str, split: str) -> str:
    """Return a key for the split's content, without generating it."""
    return key_of(VERSION, msgspec.to_builtins(read_recipe(name, tier, split)))
