"""A whole detector that another codebase trained: what its file implies, and what its labels mean."""

from collections.abc import Sequence
from typing import Any

from torchvision.models.detection import MaskRCNN_ResNet50_FPN_Weights

from amodalbench.data.schema import Id, class_key
from amodalbench.errors import BadInput
from amodalbench.tasks.detection.foreign import CLASSIFIER, COCO_IDS, Foreign

Classes = list[tuple[Id, str]]  # id and name, by label

_KINS = {1: "cyclist", 2: "pedestrian", 4: "car", 5: "tram", 6: "truck", 7: "van", 8: "misc"}
_COCO = {id_: MaskRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"][id_] for id_ in COCO_IDS}
_PUBLISHED = {len(_KINS): ("KINS", _KINS), len(_COCO): ("COCO", _COCO)}


def class_count(file: Foreign, source: str) -> int:
    if CLASSIFIER + "bias" not in file.state:
        raise BadInput(
            f"{source} was not trained by amodalbench, and holds no whole detector in Detectron2's or "
            f"mmdet's keys. To train from a backbone, use --set detector.pretrained={source}"
        )
    return len(file.state[CLASSIFIER + "bias"]) - 1  # background comes last


def implied_settings(file: Foreign) -> dict[str, Any]:
    """The `detector` settings for scoring the file. A user's own go on top."""
    implied: dict[str, Any] = {"caffe": file.caffe, "pretrained": None, "start_from": "backbone"}
    for last_block, backbone in ((5, "resnet50"), (22, "resnet101")):
        if (
            f"backbone.layer3.{last_block}.conv3.weight" in file.state
            and "backbone.layer1.2.conv3.weight" in file.state
        ):
            implied["backbone"] = backbone
    return implied


def classes_of(count: int, dataset: Sequence[tuple[Id, str]] | None, source: str) -> tuple[Classes, str]:
    """What a file's labels mean, and that in words. It stores no names.

    `dataset` is the test set's classes in the order of their ids, which is how Detectron2 numbers them.
    """
    title, published = _PUBLISHED.get(count, ("", {}))
    names = {class_key(name) for _, name in dataset or ()}
    # By name where we can: KINS's 2020 files add a class, and a user's copy may be renumbered.
    if published and (dataset is None or len(dataset) != count or names == set(published.values())):
        return list(published.items()), f"{title}'s"
    if dataset is None:
        return [(number, f"class {number}") for number in range(1, count + 1)], "numbered from 1"
    if len(dataset) != count:
        raise BadInput(
            f"{source} has {count} classes and stores no names for them, and the dataset has {len(dataset)}. "
            "Score it on a file that lists the categories it was trained on."
        )
    return list(dataset), "the dataset's, in the order of their ids"
