"""Our own annotation file: the in-memory schema as versioned JSON, beside the pixels it names."""

from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from amodalbench.data.schema import Dataset, Frame, Id, Instance
from amodalbench.errors import BadInput
from amodalbench.files import write_atomic

VERSION = 1


class Category(Struct):
    id: Id
    name: str


class Header(Struct):
    format: Literal["amodalbench"]
    version: int


class NativeFile(Header):
    categories: list[Category]
    frames: list[Frame]
    instances: list[Instance]


def write_native(dataset: Dataset, path: Path) -> None:
    """The frames' paths are written as they are, so `dataset.root` should be the file's folder."""
    categories = [Category(id_, name) for id_, name in dataset.categories.items()]
    file = NativeFile("amodalbench", VERSION, categories, dataset.frames, dataset.instances)
    write_atomic(path, msgspec.json.encode(file))


def read_native(path: Path) -> Dataset:
    try:
        text = path.read_text("utf-8-sig")
        version = msgspec.json.decode(text, type=Header).version
        if version != VERSION:
            raise BadInput(f"{path}: `version` is {version}, and this amodalbench reads version {VERSION}")
        file = msgspec.json.decode(text, type=NativeFile)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadInput(f"{path}: {error}") from None
    categories = {category.id: category.name for category in file.categories}
    return Dataset(str(path), "amodalbench", path.parent, categories, file.frames, file.instances)
