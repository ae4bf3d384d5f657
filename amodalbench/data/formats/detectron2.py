"""Read a list of Detectron2 dataset records, saved as JSON."""

from pathlib import Path

from msgspec import Struct

from amodalbench.data.formats import coco
from amodalbench.data.formats.jsonfile import WrittenId, read_json
from amodalbench.data.schema import Dataset, Frame


class _Record(Struct, gc=False):
    file_name: str
    height: int
    width: int
    image_id: WrittenId | None = None
    annotations: list[coco.Annotation] = []


def read_detectron2(path: Path, root: Path) -> Dataset:
    """Read the records. They number no objects, so an object is addressed by its place in its image."""
    images, annotations, places = [], [], []
    for position, record in enumerate(read_json(path, list[_Record])):
        id_ = position if record.image_id is None else record.image_id
        images.append(coco.Image(id_, record.height, record.width, record.file_name))
        for number, annotation in enumerate(record.annotations):
            annotation.image_id = id_
            annotations.append(annotation)
            places.append(f"record [{position}] (image {id_!r}), annotations[{number}]")
    dataset = coco.assemble(path, root, coco.frames_of(path, images), {}, annotations, places)
    _drop_foreign_folders(dataset.frames, root)
    return dataset


def _drop_foreign_folders(frames: list[Frame], root: Path) -> None:
    """Drop the folders of the writer's machine. Only those that all paths share go, so no two merge."""
    parts = [frame.path.split("/") for frame in frames]
    for dropped in range(min(map(len, parts))):
        paths = ["/".join(each[dropped:]) for each in parts]
        if any((root / path).is_file() for path in paths):
            for frame, path in zip(frames, paths, strict=True):
                frame.path = path
            return
        if len({each[dropped] for each in parts}) > 1:
            return
